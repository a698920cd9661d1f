"""The checkpoint from which a subgraph starts. LangGraph would take the newest of its namespace.

That is wrong in two cases. A subgraph that waits at a breakpoint would pass it, although only an explicit
Continue may. And one that was compiled with `checkpointer=True` would remember calls on other branches.
"""

from typing import Any, NamedTuple

from langgraph.errors import GraphInterrupt

from checkpoints.execution.nesting import callers_of, is_next_step, stored_tasks
from checkpoints.internals.graphs import RESUMING
from checkpoints.internals.names import is_persistent_subgraph
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.ancestry import links_above
from checkpoints.store.reader import Reader


class Start(NamedTuple):
    checkpoint_id: str
    resumes: bool  # otherwise the checkpoint is only its memory of an earlier call, and it takes its input


def start_of(reader: Reader, configurable: dict[str, Any], skip_breakpoints: bool) -> Start | None:
    """`configurable` is from the config of the subgraph's call. `None` if it starts with nothing."""
    namespace, callers = configurable["checkpoint_ns"], configurable.get("checkpoint_map", {})
    resumes = bool(configurable.get(RESUMING))
    if is_persistent_subgraph(namespace):
        last = _newest_on_branch(reader, namespace, callers.get(""))
        resumes = resumes and last is not None and callers_of(last) == callers
    else:
        last = reader.find(None, namespace)
    if last is None:
        return None
    return Start(
        (_before_breakpoint(reader, last) if resumes and not skip_breakpoints else last).thread_ts, resumes
    )


def _newest_on_branch(reader: Reader, namespace: str, step_id: str | None) -> CheckpointHeader | None:
    """The subgraph's last checkpoint in the nearest top-level step on this branch that has any."""
    step = reader.find(step_id)
    if step is None:
        return None
    newest_first = reader.headers.filter(lineage=lineage_of(namespace)).order_by("-thread_ts")
    ancestors, branch, oldest = links_above(step), {step.thread_ts}, step.thread_ts
    for header in newest_first.iterator(20):
        caller = str(callers_of(header).get(""))
        while caller < oldest and (link := next(ancestors, None)):
            branch.add(oldest := link.thread_ts)
        if caller in branch:
            return header
    return None


def _before_breakpoint(reader: Reader, last: CheckpointHeader) -> CheckpointHeader:
    """A subgraph at a breakpoint is stored just as one that was cut short is.

    If a tool calls it, nobody can look up its breakpoints either. So it starts one step earlier, where every
    task has its result. LangGraph then runs no task again, and pauses by itself if it has a breakpoint there.
    """
    due = stored_tasks(reader, last)
    if not due or any(each.has_begun for each in due):
        return last
    parent = reader.find(last.parent_ts, last.checkpoint_ns) if last.parent_ts else None
    if parent and is_next_step(parent, last):
        before = [each.task for each in stored_tasks(reader, parent)]
        if before and all(task.finished or task.handled for task in before):
            return parent
    raise GraphInterrupt  # that step cannot be replayed, so pause as a breakpoint would
