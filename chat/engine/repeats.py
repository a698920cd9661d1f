"""What would be done a second time if a step went on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from chat.engine.graphs import is_built_in
from chat.engine.spec import RunKind, RunSpec
from chat.messages.approvals import APPROVE, EDIT, Approval, approval_in
from chat.models import Run
from checkpoints.execution.answers import Answer
from checkpoints.execution.nesting import InterruptSource, StoredTask, interrupt_sources, stored_tasks
from checkpoints.execution.step import PendingStep
from checkpoints.internals.graphs import is_create_agent_model, is_subgraph_node, subgraph_at
from checkpoints.internals.names import node_names


class Repeat(NamedTuple):
    """A tool call, or else a whole node."""

    node: str  # after the nodes of the subgraphs around it
    name: str
    args: Any = None  # `None` for a node

    def as_json(self) -> dict[str, Any]:
        return self._asdict()


def unfinished_work(
    graph: Pregel, graph_name: str, step: PendingStep, *, waiting: bool = True
) -> list[Repeat]:
    """The tasks that may have run without leaving a result, except those that are safe to run again.

    Without `waiting`, it leaves out the tasks that have an open interrupt, since they stop there again.
    """
    if not isinstance(graph, CompiledStateGraph) and START in (step.header.channel_keys or ()):
        # An `@entrypoint` is one node, and nothing that is stored says that it is due.
        asks = not waiting and step.open_interrupts
        return [Repeat(name, name) for name, node in graph.nodes.items() if not (node.retry_policy or asks)]
    left_out = set() if waiting else {each.id for each in step.open_interrupts}
    sources = interrupt_sources(step.tasks) if left_out else {}
    asking = {source.path[-1].task.id for name, source in sources.items() if name in left_out}
    # Only a Continue takes a subgraph past its breakpoint.
    kinds = [RunSpec.of(run).kind for run in step.runs if isinstance(run, Run)]
    never_continued = bool(kinds) and RunKind.CONTINUE not in kinds

    def repeats(stored: StoredTask) -> Iterator[Repeat]:
        task, own = stored.task, subgraph_at(graph, stored.header.checkpoint_ns)
        if task.finished or task.is_function or task.node == START or task.id in asking:
            return
        if not step.may_have_run(stored):
            return
        if (
            own
            and stored.header.checkpoint_ns
            and task.node in own.interrupt_before_nodes
            and never_continued
        ):
            return
        is_known = own is not None and task.node in own.nodes
        is_safe = own is not None and is_known and _is_safe(own, task.node, is_built_in(graph_name))
        if not is_safe and left_out.isdisjoint(each["id"] for each in task.interrupts):
            node = " › ".join([*node_names(stored.header.checkpoint_ns), task.node])
            yield from (Repeat(node, call.name, call.args) for call in task.calls)
            # Inside a subgraph that LangGraph cannot find, the task around it has been named already.
            if not task.calls and (is_known or not stored.header.checkpoint_ns):
                yield Repeat(node, task.node)
        if not (own and is_known and own.nodes[task.node].retry_policy):
            for inner in stored.last_inner_tasks():
                yield from repeats(inner)

    return [each for stored in step.unfinished for each in repeats(stored)]


def _is_safe(graph: Pregel, node: str, built_in: bool) -> bool:
    """A subgraph goes on from its own checkpoints, so only the tasks inside it count."""
    if is_subgraph_node(graph, node) and isinstance(inner := graph.nodes[node].bound, CompiledStateGraph):
        return inner.checkpointer is not False
    has_retry_policy = bool(graph.nodes[node].retry_policy or graph.retry_policy)
    return has_retry_policy or is_create_agent_model(graph, node) or (built_in and node != "tools")


def calls_of_unchanged_decisions(old: Answer, new: Any, source: InterruptSource) -> list[Repeat]:
    """The calls that ran after an approval, and would run again as they were if it got another answer."""
    approval = approval_in(old.value, old.schema)
    if approval is None:
        return []
    asker = source.path[-1]
    node = " › ".join([*node_names(asker.header.checkpoint_ns), "tools"])
    before, after = (_approved(approval, answer) for answer in (old.answer, new))
    decided = [*before, *((action.name, action.args) for action in approval.actions)]
    unasked = [call for call in _calls_after(asker) if call not in decided]
    return [Repeat(node, *call) for call in (*(each for each in before if each in after), *unasked)]


def _approved(approval: Approval, answer: Any) -> list[tuple[str, Any]]:
    try:
        decisions = approval.read(answer)
    except ValueError:  # an outside agent, or a client of the SDK, may have sent anything
        return []
    return [
        (action.name, decision.args if decision.kind == EDIT else action.args)
        for action, decision in zip(approval.actions, decisions, strict=True)
        if decision.kind in (APPROVE, EDIT)
    ]


def _calls_after(asker: StoredTask) -> list[tuple[str, Any]]:
    """A middleware that asks after the model holds up all of the reply's calls, listed or not."""
    tasks = [asker]
    while tasks and tasks[0].task.node.endswith(".after_model"):
        following = PendingStep(asker.reader, tasks[0].header, ()).next_checkpoint
        tasks = stored_tasks(asker.reader, following) if following else []
    return [(call.name, call.args) for each in tasks if each is not asker for call in each.task.calls]
