"""Making a read of many queries see one moment of its workflow.

A write that only adds rows cannot harm a read. Whatever removes or replaces rows also changes the
workflow's `generation`, so a read that finds it unchanged at its end has seen none of that.
"""

from collections.abc import Callable
from typing import TypeVar

from django.db import transaction

from workflows.db import connections, statements
from workflows.models import Workflow

T = TypeVar("T")
_TRIES_WITHOUT_LOCK = 3
_GENERATION = "SELECT generation FROM workflows_workflow WHERE id = %s"


def consistent_read(workflow: Workflow, read: Callable[[], T], *, keep_packed: bool = False) -> T:
    """Call `read`, and again if rows were removed meanwhile. `NotFound` if the workflow itself was.

    Reading a packed workflow unpacks it. With `keep_packed`, that happens in a transaction which is rolled
    back, so `read` must store nothing, and its result must need no further query.
    """
    for _ in range(_TRIES_WITHOUT_LOCK):
        if keep_packed and workflow.packed:
            break
        generation = workflow.generation
        try:
            result = read()
        except Exception:
            if _still_has(workflow, generation):
                raise
        else:
            if _still_has(workflow, generation):
                return result
        workflow.reload()
    with connections.write_transaction():  # the lock makes the next removal wait
        workflow.reload(lock=True)
        if not (keep_packed and workflow.packed):
            return read()
        result = read()
        transaction.set_rollback(True)
    workflow.reload()
    return result


def _still_has(workflow: Workflow, generation: int) -> bool:
    return any(stored == generation for (stored,) in statements.query(_GENERATION, [workflow.pk]))
