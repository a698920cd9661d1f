"""Bringing the index up to date, before a search and in the background. A write never waits for it."""

import logging
import math
import threading
import time
from functools import partial

from django.db import DatabaseError, InterfaceError
from django.db.models import F, QuerySet
from django.forms import model_to_dict

from threadfold.errors import NotFound, Unavailable
from workflows.consistency import consistent_read
from workflows.db import connections
from workflows.db.erasure import erase_deleted_data
from workflows.models import SearchState, Workflow
from workflows.search import index, metadata, sources, words

logger = logging.getLogger("threadfold")
_SECONDS_BETWEEN_ROUNDS = 60
_TRIES = 5
_WORTH_COMPACTING = 100  # workflows indexed at once. After an import, it saves a quarter of the FTS5 table.


def catch_up(
    workflows: QuerySet[Workflow] | None = None,
    seconds: float = math.inf,
    order: str = "-updated_at",
    *,
    strict: bool = False,
) -> int:
    """Index what has changed, by default in all workflows. Gives how many were left for lack of time.

    A workflow that cannot be indexed is passed over or, with `strict`, is an error.
    """
    deadline = time.monotonic() + seconds
    changed = _changed(Workflow.objects.all() if workflows is None else workflows, order)
    for done, workflow_id in enumerate(changed):
        if time.monotonic() >= deadline:
            return len(changed) - done
        if not _update(workflow_id) and strict:
            raise Unavailable(f"Workflow {workflow_id} could not be indexed, so it may or may not match.")
    if len(changed) >= _WORTH_COMPACTING:
        index.compact()
    return 0


def forget(workflow: Workflow) -> None:
    """Drop a workflow's words, and the metadata that came from its checkpoints. Both are read afresh later.

    Call it with the workflow locked, in the transaction that removes its rows and calls `void_caches`.
    """
    index.erase(workflow.pk)
    SearchState.objects.filter(pk=workflow.pk).delete()
    erase_deleted_data()


def start_in_background() -> None:
    threading.Thread(target=_keep_up, name="threadfold-search", daemon=True).start()


def _keep_up() -> None:
    while True:
        try:
            # In a random order, so that a search or another process is seldom reading the same workflow.
            connections.with_db_connection(partial(catch_up, order="?"))()
        except Unavailable:
            logger.warning("The search index waits for the database.")
        except Exception:
            logger.exception("The search index could not be updated.")
        time.sleep(_SECONDS_BETWEEN_ROUNDS)


def _changed(workflows: QuerySet[Workflow], order: str) -> list[int]:
    unchanged = {f"search_state__{name}": F(name) for name in SearchState.COPIED}
    return list(workflows.exclude(**unchanged).order_by(order).values_list("pk", flat=True))


def _update(workflow_id: int) -> bool:
    """Whether it succeeded."""
    try:
        return any(_try_to_update(Workflow.objects.existing(workflow_id)) for _ in range(_TRIES))
    except NotFound:
        return True  # it has been deleted
    except (DatabaseError, InterfaceError):
        raise
    except Exception:  # one workflow must not take the search of all others away
        logger.exception("Workflow %s could not be indexed.", workflow_id)
        return False


def _try_to_update(workflow: Workflow) -> bool:
    """Read without the lock, and store under it. `False` if a removal or another process came between."""
    before = _state_of(workflow)
    if before and all(getattr(before, name) == getattr(workflow, name) for name in SearchState.COPIED):
        return True
    state, found, is_whole = consistent_read(workflow, partial(_read, workflow, before), keep_packed=True)
    with connections.write_transaction():
        locked = Workflow.objects.locked(workflow.pk)
        if locked.generation != state.generation or _values(_state_of(workflow)) != _values(before):
            return False
        index.store(workflow.pk, found, replace=is_whole)
        state.save(force_insert=before is None)
    return True


def _read(workflow: Workflow, before: SearchState | None) -> tuple[SearchState, set[str], bool]:
    """The new state, the words since `before`, and whether those are all of the workflow's words."""
    # Copied first: what is written during the read then counts as a change.
    state = SearchState(
        workflow_id=workflow.pk, **{name: getattr(workflow, name) for name in SearchState.COPIED}
    )
    if before and (before.generation, before.title) != (workflow.generation, workflow.title):
        before = None  # words may have gone
    state.config, state.last_checkpoint = metadata.read_config(workflow, before)
    state.folded_title = words.spaced(state.title)
    found = words.to_index(f"{state.title} {workflow.thread_id}")
    for source in sources.texts:
        for text in source(workflow, before.last_checkpoint if before else 0):
            if len(found) < index.MOST_WORDS:
                found |= words.to_index(text)
    return state, found, before is None


def _state_of(workflow: Workflow) -> SearchState | None:
    return SearchState.objects.filter(pk=workflow.pk).first()


def _values(state: SearchState | None) -> dict[str, object] | None:
    return model_to_dict(state) if state else None
