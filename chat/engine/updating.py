"""Having LangGraph write a checkpoint outside a run. It is always a fork, and its parent stays as it was."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from django.db import Error
from django.utils.functional import cached_property
from langchain_core.runnables import RunnableConfig
from langgraph.channels.base import BaseChannel
from langgraph.channels.binop import BinaryOperatorAggregate
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import TASKS
from langgraph.constants import END
from langgraph.pregel import Pregel
from langgraph.types import Overwrite, StateUpdate

from chat.engine.config import graph_config, unrecorded_keys
from chat.engine.reading import GraphStore
from chat.engine.threads import LockedThread
from checkpoints.encoding.json import plain
from checkpoints.execution.tasks import has_all_inputs
from checkpoints.internals.graphs import with_writing_node, without_nodes
from checkpoints.internals.names import NO_TASK, is_routing
from checkpoints.models import CheckpointHeader
from checkpoints.store.writer import write
from threadfold.errors import Invalid, ThreadfoldError
from threadfold.records import Address, History, Record, Write
from threadfold.saver import Saver
from threadfold.values import State

_OTHER_TASKS = "__finished_tasks__"


def has_reducer(channel: object) -> bool:
    return isinstance(channel, BinaryOperatorAggregate | DeltaChannel)


class Fork(GraphStore):
    """A store that shows LangGraph one checkpoint as the whole thread, so that it can write a child of it.

    Without `base`, the child is the thread's first checkpoint. `graph` is for a `base` in a subgraph.
    """

    def __init__(
        self, thread: LockedThread, base: CheckpointHeader | None, graph: Pregel | None = None
    ) -> None:
        namespace = base.checkpoint_ns if base else ""
        super().__init__(thread.workflow.owner_id, graph or thread.graph, namespace, _ForkSaver)
        self._thread = thread
        self._address = Address(thread.workflow.thread_id, namespace, base.thread_ts if base else None)
        self._parent_id = self._address.thread_ts
        self._keeps_due = True
        self._unread: State = {}  # what passes from the base to its child without LangGraph seeing it
        self.updates: list[tuple[str, Any]] = []

    @cached_property
    def state(self) -> dict[str, Any]:
        """The values at the base, as the graph's nodes would get them."""
        graph = without_nodes(self.graph)
        # A managed value, such as `is_last_step`, is listed among the channels but holds nothing.
        stored = (name for name, channel in graph.channels.items() if isinstance(channel, BaseChannel))
        graph.stream_channels = [name for name in stored if not is_routing(name)]
        return graph.get_state(self._config).values

    def reduced(self, name: str, values: dict[str, Any], update: Any) -> Any:
        """What a channel would hold after `update`, if it held what it does in `values`."""
        channel = self.graph.channels[name]
        if not has_reducer(channel):
            return update
        channel = channel.from_checkpoint(values[name]) if name in values else channel.copy()
        with refusing_errors_of_the_graph():
            channel.update([update])
        return channel.get()

    def appended(self, name: str, values: dict[str, Any], items: list[Any]) -> Any:
        """What a list would hold with more items. They go through its reducer, if it has one."""
        is_reduced = has_reducer(self.graph.channels[name])
        return self.reduced(name, values, items) if is_reduced else [*values[name], *items]

    def write(
        self, values: dict[str, Any], *, keep_due: bool = False, as_root: bool = False
    ) -> CheckpointHeader:
        """Write a child whose channels hold `values`. No node is due there, unless it is to `keep_due`."""
        self.updates = list(self._replacing(values).items())
        self._keeps_due, self._parent_id = keep_due, None if as_root else self._parent_id
        return self._update(without_nodes(self.graph), [StateUpdate(None, END)])

    def write_as_node(
        self, node: str, values: dict[str, Any], writes: list[tuple[str, Any]]
    ) -> CheckpointHeader:
        """Write a child as if the node had set `values`. Its edges and `writes` make nodes due."""
        self._keeps_due = False
        graph = with_writing_node(self.graph, _OTHER_TASKS)
        others = [StateUpdate(cast("Any", writes), _OTHER_TASKS)] if writes else []
        return self._update(graph, [StateUpdate(self._replacing(values), node), *others])

    def _replacing(self, values: dict[str, Any]) -> dict[str, Any]:
        channels = self.graph.channels
        return {c: Overwrite(value) if has_reducer(channels[c]) else value for c, value in values.items()}

    def _update(self, graph: Pregel, updates: list[StateUpdate]) -> CheckpointHeader:
        with refusing_errors_of_the_graph():
            written = graph.bulk_update_state(self._config, [updates])
        return self._thread.reader.get(written["configurable"]["checkpoint_id"], self._address.checkpoint_ns)

    @cached_property
    def _config(self) -> Any:
        return graph_config(self._thread.workflow, self._thread.spec, self._thread.run_id)

    @cached_property
    def _base(self) -> Record | None:
        return self.stored(self._address) if self._address.thread_ts else None

    def get(self, address: Address) -> Record | None:
        if self._base is None:
            return None
        stored = self._base.values
        # A join that still waits for a node is kept, since that node may run in a later turn.
        triggers = {
            c for c in stored if is_routing(c) and (c == TASKS or has_all_inputs(c, plain(stored[c])))
        }
        foreign = stored.keys() - self.graph.channels.keys()
        unread = (
            foreign | (triggers & {TASKS}) if self._keeps_due else {c for c in foreign if not is_routing(c)}
        )
        self._unread = {name: stored[name] for name in sorted(unread)}
        dropped = set() if self._keeps_due else triggers
        values = {name: value for name, value in stored.items() if name not in dropped | unread}
        record = self.with_new_versions(
            self.converted(replace(self._base, values=values, writes=[])), dropped
        )
        return replace(record, checkpoint_ns="")

    def history(self, address: Address, channels: Sequence[str]) -> History:
        return super().history(self._address, channels)

    def put(self, record: Record) -> None:
        unrecorded = unrecorded_keys(self._thread.spec)
        metadata = {key: item for key, item in record.metadata.items() if key not in unrecorded}
        place = {"checkpoint_ns": self._address.checkpoint_ns, "parent_ts": self._parent_id}
        child = replace(record, **place, metadata=metadata, values=record.values | self._unread)  # type: ignore[arg-type]
        write(self.owner_id, child, create=False)

    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        """The base gets no writes, or its other children would read them as their own."""


class _ForkSaver(Saver):
    _store: Fork

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """LangGraph applies the writes of no task, and snapshots each `DeltaChannel` that has a write."""
        saved, fork = super().get_tuple(config), self._store
        if saved is None:
            return None
        deltas = [name for name, channel in fork.graph.channels.items() if isinstance(channel, DeltaChannel)]
        snapshots = [("snapshot", name, None) for name in deltas]
        return saved._replace(pending_writes=[*((NO_TASK, *each) for each in fork.updates), *snapshots])


@contextmanager
def refusing_errors_of_the_graph() -> Iterator[None]:
    """Reducers, validators and edges are the user's code, and may raise anything."""
    try:
        yield
    except (ThreadfoldError, Error):
        raise
    except Exception as error:
        raise Invalid(f"The agent does not take this: {error}"[:600], field="values") from None
