"""Importing an upload in the background.

The process that received the file imports it, and keeps the progress in the database, where any process
can read it. If that process ends, uploading the file again goes on where it stopped.
"""

import io
import logging
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from typing import IO, Any

from django.utils import timezone

from chat.models import Upload
from chat.transcripts.batch import import_found
from chat.transcripts.files import File, Found
from chat.transcripts.summary import Summary
from chat.transcripts.transcript import Transcript
from threadfold.errors import Conflict, Invalid, ThreadfoldError
from workflows.conf import options
from workflows.db import connections
from workflows.limits import storable

logger = logging.getLogger("threadfold")
THREAD_NAME = "threadfold-import"
_REPORT_SECONDS = 0.5
_KEPT = 10  # summaries for each user


def start(owner_id: Any, name: str, received: IO[bytes]) -> Upload:
    own = Upload.objects.filter(owner=owner_id)
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (the request closes its file, and the thread closes this)
    try:
        shutil.copyfileobj(received, copy)
        with connections.write_transaction():
            for each in own.filter(status=Upload.Status.RUNNING):
                if each.running:
                    raise Conflict("Another import is under way. Wait for it, or stop it.")
                stop(each)
            own.filter(pk__in=list(own.values_list("pk", flat=True)[_KEPT - 1 :])).delete()
            upload = Upload.objects.create(owner_id=owner_id, name=storable(name)[:255])
    except BaseException:
        copy.close()
        raise
    threading.Thread(target=_run, args=[upload, copy], name=THREAD_NAME, daemon=True).start()
    return upload


def stop(upload: Upload) -> None:
    """What the import has stored stays. It stores nothing more, so its summary is final."""
    with connections.write_transaction():
        Upload.objects.filter(pk=upload.pk, status=Upload.Status.RUNNING).update(status=Upload.Status.STOPPED)


class _Stopped(Exception):
    """Someone has stopped the import. Raising this undoes the conversation that was being stored."""


def _run(upload: Upload, copy: io.BufferedRandom) -> None:
    summary, status, reported = Summary(), Upload.Status.STOPPED, time.monotonic()
    file = File(upload.name, copy, copy.tell())
    with copy, suppress(_Stopped):
        copy.seek(0)
        try:
            for found in map(_within_limit, file):
                if isinstance(found.what, Transcript) or time.monotonic() - reported >= _REPORT_SECONDS:
                    summary, reported = _import_and_report(upload, file, found, summary), time.monotonic()
                else:
                    import_found(upload.owner_id, found, summary)
            status = Upload.Status.FINISHED
        except _Stopped:
            return
        except ThreadfoldError as error:
            summary.fail(f"The import could not go on: {error}")
        except Exception:
            logger.exception("An import failed.")
            summary.fail("The import could not go on, because of a fault that is in the server's log.")
        _report(upload, file, summary, status)


def _within_limit(found: Found) -> Found:
    """A conversation is one transaction, for which every other writer of a SQLite file waits."""
    if isinstance(found.what, Transcript) and len(found.what.lines) > options.MAX_NEW_MESSAGES:
        limit = f"{options.MAX_NEW_MESSAGES:,} messages"
        problem = f"It has more than the limit of {limit}. An administrator can import it on the server."
        return Found(found.where, Invalid(problem))
    return found


@connections.with_db_connection
def _import_and_report(upload: Upload, file: File, found: Found, before: Summary) -> Summary:
    """One transaction does both, so the report is true wherever the import stops."""
    summary = deepcopy(before)
    with connections.write_transaction():
        outcome = import_found(upload.owner_id, found, summary)
        _report(upload, file, summary, Upload.Status.RUNNING)
        if outcome.workflow:
            upload.conversations.add(outcome.workflow)
            if outcome.is_new:
                upload.added.add(outcome.workflow)
    return summary


@connections.with_db_connection
def _report(upload: Upload, file: File, summary: Summary, status: str) -> None:
    row = Upload.objects.filter(pk=upload.pk, status=Upload.Status.RUNNING)
    fields = {"progress": file.progress, "summary": asdict(summary), "reported_at": timezone.now()}
    with connections.write_transaction():
        if not row.update(status=status, **fields):
            raise _Stopped
