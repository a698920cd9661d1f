"""A hosted graph's own reducer of a `DeltaChannel`, for showing that channel's value."""

from collections.abc import Sequence

from langgraph.channels.delta import DeltaChannel

from chat.agents.registry import AgentUnavailable
from chat.engine.graphs import open_graph_sync
from chat.engine.reading import GraphStore
from checkpoints.inspector.derived import OwnReducer
from checkpoints.internals.graphs import subgraph_at
from threadfold.values import Item, Value, split
from workflows.conf import options
from workflows.models import Workflow


def find_reducer(workflow: Workflow, namespace: str, name: str) -> OwnReducer | None:
    """Messages are left out, since their reducers make up new ids at each run."""
    if workflow.external is not False or name in options.MESSAGE_CHANNELS:
        return None
    try:
        with open_graph_sync(workflow.agent, workflow.owner_id) as hosted:
            graph, serializer = (
                subgraph_at(hosted, namespace),
                GraphStore(workflow.owner_id, hosted).serializer,
            )
    except AgentUnavailable:
        return None
    empty = graph.channels.get(name) if graph else None
    if not isinstance(empty, DeltaChannel):
        return None

    def reduce(value: Value | None, writes: Sequence[Item]) -> Value | None:
        try:
            channel = empty.copy() if value is None else empty.from_checkpoint(serializer.load_value(value))
            for item in writes:
                channel.update([serializer.load(item)])
            return split(channel.get(), serializer.dump)
        except Exception:  # the reducer is the user's code, and may have changed since these writes
            return None

    return reduce
