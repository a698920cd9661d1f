"""Going on with a step without passing a breakpoint that no person has passed.

LangGraph takes any continuation of a checkpoint as leave to pass the breakpoints there, in subgraphs too.
An answer to another task, a retry or a restart is no such leave.
"""

from collections.abc import Collection

from langgraph.errors import GraphInterrupt
from langgraph.graph import START
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from chat.models import Run
from chat.tree.askers import stored_tasks
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader


async def is_at_breakpoint(graph: Pregel, run: Run) -> bool:
    """Whether the top-level graph pauses at the run's last checkpoint."""
    place = {"thread_id": run.workflow.thread_id, "checkpoint_id": run.head_ts}
    state = await graph.aget_state({"configurable": place})
    if _has_task_of(state, graph.interrupt_before_nodes):
        return True
    if graph.interrupt_after_nodes and state.tasks and state.parent_config:
        return _has_task_of(await graph.aget_state(state.parent_config), graph.interrupt_after_nodes)
    return False


def _has_task_of(state: StateSnapshot, nodes: Collection[str]) -> bool:
    return any(nodes == "*" or task.name in nodes for task in state.tasks if task.name != START)


def safe_start(reader: Reader, last: CheckpointHeader) -> CheckpointHeader:
    """The checkpoint from which a subgraph goes on, given its last one.

    A subgraph at a breakpoint is stored just as one that was cut short is, and if a tool calls it, nobody
    can look up its breakpoints. So it starts one step earlier, where every task has its result. LangGraph
    then runs no task again, saves that step once more, and pauses by itself if it has a breakpoint there.
    """
    due = stored_tasks(reader, last)
    if not due or any(each.has_begun for each in due):
        return last
    parent = reader.find(last.parent_ts, last.checkpoint_ns) if last.parent_ts else None
    if parent and _is_one_step(parent, last):
        before = stored_tasks(reader, parent)
        if before and all(each.task.finished for each in before):
            return parent
    raise GraphInterrupt  # that step cannot be replayed, so pause as a breakpoint would


def _is_one_step(parent: CheckpointHeader, child: CheckpointHeader) -> bool:
    """Not so after an edit of the state, or with `durability="exit"`."""
    step = parent.metadata_value("step")
    follows = isinstance(step, int) and child.metadata_value("step") == step + 1
    return follows and child.metadata_value("source") == "loop"
