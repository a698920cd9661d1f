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
from dataclasses import asdict
from typing import IO, Any

from django.utils import timezone

from chat.models import Upload
from chat.transcripts.batch import import_file
from chat.transcripts.files import File
from chat.transcripts.summary import Summary
from threadfold.errors import Conflict, ThreadfoldError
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
    """The import notices at its next report. What it has stored stays."""
    with connections.write_transaction():
        Upload.objects.filter(pk=upload.pk, status=Upload.Status.RUNNING).update(status=Upload.Status.STOPPED)


def _run(upload: Upload, copy: io.BufferedRandom) -> None:
    summary, status, reported = Summary(), Upload.Status.STOPPED, time.monotonic()
    file = File(upload.name, copy, copy.tell())
    with copy:
        copy.seek(0)
        try:
            # A conversation is one transaction, for which every other writer of a SQLite file waits.
            for _ in import_file(upload.owner_id, file, summary, options.MAX_NEW_MESSAGES):
                if time.monotonic() - reported >= _REPORT_SECONDS:
                    if not _report(upload, file, summary, Upload.Status.RUNNING):
                        break
                    reported = time.monotonic()
            else:
                status = Upload.Status.FINISHED
        except ThreadfoldError as error:
            summary.fail(f"The import could not go on: {error}")
        except Exception:
            logger.exception("An import failed.")
            summary.fail("The import could not go on, because of a fault that is in the server's log.")
    _report(upload, file, summary, status)


@connections.with_db_connection
def _report(upload: Upload, file: File, summary: Summary, status: str) -> bool:
    """Store the progress, and say whether the import is still wanted."""
    row = Upload.objects.filter(pk=upload.pk)
    with connections.write_transaction():
        row.update(progress=file.progress, summary=asdict(summary), reported_at=timezone.now())
        return bool(row.filter(status=Upload.Status.RUNNING).update(status=status))
