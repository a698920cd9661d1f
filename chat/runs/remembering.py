"""Where a subgraph that was compiled with `checkpointer=True` goes on.

It has one lineage for all its calls, on every branch. LangGraph resumes the newest checkpoint there, even
if it is another call's. It would then do what waits on another branch, or nothing if that call has ended.
"""

from chat.models import Run
from chat.tree.askers import was_called_from
from checkpoints.models import lineage_of
from checkpoints.store.reader import Reader
from workflows.db.connections import borrowing


def remembers(namespace: str) -> bool:
    """Any other subgraph has a task's id in its namespace."""
    return bool(namespace) and ":" not in namespace


@borrowing
def checkpoint_to_resume(run: Run, namespace: str) -> str | None:
    """For the step that `run` starts with. `None` if the subgraph has not begun in it, and starts afresh."""
    later = Reader(run.workflow).headers.filter(lineage=lineage_of(namespace), thread_ts__gt=run.head_ts)
    own = (each.thread_ts for each in later.order_by("-thread_ts") if was_called_from(each, "", run.head_ts))
    return next(own, None)
