"""Where a subgraph that was compiled with `checkpointer=True` goes on.

It has one lineage for all its calls, on every branch. LangGraph resumes the newest checkpoint there, even
if it is another call's. It would then do what waits on another branch, or nothing if that call has ended.
"""

from chat.tree.askers import was_called_from
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader


def remembers(namespace: str) -> bool:
    """Any other subgraph has a task's id in its namespace."""
    return bool(namespace) and ":" not in namespace


def checkpoint_to_resume(reader: Reader, namespace: str, step_ts: str) -> CheckpointHeader | None:
    """For the top-level step that starts from `step_ts`. `None` if the subgraph has not begun in it."""
    later = reader.headers.filter(lineage=lineage_of(namespace), thread_ts__gt=step_ts)
    return next((each for each in later.order_by("-thread_ts") if was_called_from(each, "", step_ts)), None)
