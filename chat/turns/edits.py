"""Editing a hosted agent's state. The edit is a new branch, which waits to be continued."""

from typing import Any

from django.db import Error
from langgraph.channels.binop import BinaryOperatorAggregate
from langgraph.channels.delta import DeltaChannel
from langgraph.pregel import Pregel
from langgraph.types import Overwrite

from chat.agents.registry import graph_for
from chat.engine import inputs, lifecycle
from chat.engine.admission import admit
from chat.engine.saver import bind, is_routing
from chat.models import Run
from chat.tree.conversation import Conversation
from chat.tree.waiting import PendingStep
from chat.turns.actions import context_at, tip_to_continue
from chat.turns.fork import Opening
from threadfold.errors import Conflict, Invalid, ThreadfoldError
from workflows.db import connections
from workflows.models import Workflow


class RunsElsewhere(Conflict):
    code = "external"


def check_hosted(workflow: Workflow) -> None:
    if workflow.external:
        raise RunsElsewhere("This conversation's agent runs elsewhere. Continue a copy with a hosted agent.")


def edit_state(
    workflow: Workflow,
    values: dict[str, Any],
    head: str | None = None,
    as_node: str | None = None,
    *,
    replace: bool = False,
) -> str:
    """Write `values` after checkpoint `head` as if `as_node` had returned them, and give the new checkpoint.

    They go through the channels' reducers, unless they are to `replace` what the channels hold.
    """
    check_hosted(workflow)
    graph = graph_for(workflow.agent)
    _check_names(graph, values, as_node)
    with connections.write_transaction():
        conversation = Conversation(Workflow.objects.locked(workflow.pk))
        tip = tip_to_continue(conversation, head)
        # The edit is a run of its own, which ends at once. So it is limited, fenced and announced as any is.
        run = admit(conversation.workflow)
        graph = bind(graph, run, forking=True)
        opening = Opening(conversation, graph, run.pk)
        base = tip.header if tip else opening.root()
        opening.check(base)
        run.start_ts = run.head_ts = base.thread_ts
        run.graph_input = inputs.stored(inputs.resuming({}), context_at(workflow, tip) if tip else None)
        run.save(force_insert=True)
        new_head = _update(graph, run, values, as_node, replace)
        waiting = PendingStep(conversation.reader, conversation.reader.get(new_head))
        lifecycle.end(run, Run.Status.SUCCEEDED, paused=bool(waiting.next_nodes))
        return new_head


def _check_names(graph: Pregel, values: dict[str, Any], as_node: str | None) -> None:
    """LangGraph would drop a value for a channel that it does not know."""
    channels = [channel for channel in graph.channels if not is_routing(channel)]
    if unknown := [name for name in values if name not in channels]:
        problem = f"The agent's state has no {unknown[0][:100]!r}. It has: {', '.join(channels)}."
        raise Invalid(problem, field="values")
    if as_node is not None and as_node not in graph.nodes:
        raise Invalid(f"The agent has no such node. It has: {', '.join(graph.nodes)}.", field="as_node")


def _update(graph: Pregel, run: Run, values: dict[str, Any], as_node: str | None, replace: bool) -> str:
    place = {"thread_id": run.workflow.thread_id, "checkpoint_ns": "", "checkpoint_id": run.start_ts}
    try:
        if replace:
            values = {name: _replacing(graph.channels[name], value) for name, value in values.items()}
        return graph.update_state({"configurable": place}, values, as_node)["configurable"]["checkpoint_id"]
    except (ThreadfoldError, Error):
        raise
    except Exception as error:  # the reducers and edges are the user's code, and may raise anything
        field = "as_node" if "as_node" in str(error) else "values"
        raise Invalid(f"The agent does not take this edit: {error}"[:600], field=field) from None


def _replacing(channel: object, value: Any) -> Any:
    """A write that leaves the channel with just `value`.

    A list goes through the reducer on its own first, since that is what turns dicts into messages.
    """
    if not isinstance(channel, (BinaryOperatorAggregate, DeltaChannel)):
        return value
    if isinstance(value, list):
        alone = channel.from_checkpoint([])
        alone.update([value])
        value = alone.get()
    return Overwrite(value)
