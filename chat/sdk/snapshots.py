"""Reading a thread's states in the shape that the SDKs expect."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from langgraph.pregel import Pregel
from langgraph.types import Interrupt, PregelTask, StateSnapshot

from chat.agents.registry import AgentUnavailable
from chat.engine.errors import NotResumable
from chat.engine.reading import graph_for_reading
from chat.engine.threads import graph_of
from chat.models.runs import pending_step
from chat.sdk.base import Call, Object
from chat.turns.settings import next_spec
from checkpoints.encoding.json import json_item, plain_fields
from checkpoints.inspector.states import LazyState
from checkpoints.internals.graphs import subgraph_at
from checkpoints.models import CheckpointHeader
from checkpoints.store import listing
from checkpoints.store.reader import Reader
from threadfold.records import Search
from workflows.consistency import consistent_read
from workflows.models import Workflow
from workflows.secrets import without_secrets


@dataclass
class States:
    """A thread's states as its graph sees them. Where no graph here can read one, it is shown as stored."""

    workflow: Workflow
    graph: Pregel | None

    def at(
        self, checkpoint_id: str | None = None, namespace: str = "", subgraphs: bool = False
    ) -> StateSnapshot:
        """By default the newest, which includes the results of its finished tasks."""
        config = self._config(namespace, checkpoint_id)
        if self.graph and subgraph_at(self.graph, namespace):
            with suppress(NotResumable):
                state = self.graph.get_state(config, subgraphs=subgraphs)
                if state.created_at or not checkpoint_id:
                    return state

        def read() -> StateSnapshot:
            reader = Reader(self.workflow)
            header = reader.get(checkpoint_id, namespace) if checkpoint_id else reader.find(None, namespace)
            return (
                self._as_stored(header) if header else StateSnapshot({}, (), config, None, None, None, (), ())
            )

        return consistent_read(self.workflow, read)

    def history(
        self, namespace: str, before: str | None, metadata: Object, limit: int
    ) -> list[StateSnapshot]:
        if without_secrets(metadata) != metadata:  # or a search would confirm a guess
            return []
        if self.graph and subgraph_at(self.graph, namespace):
            earlier_than = self._config(namespace, before) if before else None
            with suppress(NotResumable):
                config = self._config(namespace, None)
                return [
                    *self.graph.get_state_history(config, filter=metadata, before=earlier_than, limit=limit)
                ]
        wanted = {key: json_item(value) for key, value in metadata.items()}
        search = Search(self.workflow.thread_id, namespace, None, before, wanted, limit)

        def read() -> list[StateSnapshot]:
            Reader(self.workflow)  # it unpacks the thread
            return [self._as_stored(each) for each in listing.matching(self.workflow.owner_id, search)]

        return consistent_read(self.workflow, read)

    def _as_stored(self, header: CheckpointHeader) -> StateSnapshot:
        reader, namespace = Reader(self.workflow), header.checkpoint_ns
        state, step = LazyState(reader, header), pending_step(reader, header)
        tasks = [
            PregelTask(
                task.id,
                task.node,
                (),
                error=Exception(task.error) if task.error else None,
                interrupts=tuple(Interrupt(each["value"], each["id"]) for each in task.interrupts),
            )
            for task in (each.task for each in (step.tasks if step.has_moved_on else step.unfinished))
        ]
        metadata: Any = plain_fields(header.metadata)
        return StateSnapshot(
            values=plain_fields(state.values(state.channels)),
            next=tuple(task.name for task in tasks),
            config=self._config(namespace, header.thread_ts),
            metadata=metadata,
            created_at=plain_fields(header.contents.fields).get("ts"),
            parent_config=self._config(namespace, header.parent_ts) if header.parent_ts else None,
            tasks=tuple(tasks),
            interrupts=tuple(each for task in tasks for each in task.interrupts),
        )

    def _config(self, namespace: str, checkpoint_id: str | None) -> Any:
        place = {"thread_id": self.workflow.thread_id, "checkpoint_ns": namespace}
        return {"configurable": {**place, **({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}}


@contextmanager
def states_of(call: Call, workflow: Workflow) -> Iterator[States]:
    with ExitStack() as stack:
        graph = None
        if workflow.external is False:
            with suppress(AgentUnavailable):
                spec = replace(next_spec(workflow), user=call.user_as_json())
                hosted = stack.enter_context(graph_of(workflow, spec, "threads.read"))
                graph = graph_for_reading(hosted, workflow.owner_id)
        yield States(workflow, graph)


def summary(call: Call, workflow: Workflow) -> Object:
    """A thread's `values` and `interrupts`. Reading them leaves it packed, since a search reads many."""
    with states_of(call, workflow) as states:
        state = consistent_read(workflow, states.at, keep_packed=True)
    interrupts = {task.id: task.interrupts for task in state.tasks if task.interrupts}
    return {"values": state.values, "interrupts": interrupts}


def shown(state: StateSnapshot) -> Object:
    checkpoint = _checkpoint(state.config)
    parent = _checkpoint(state.parent_config) if state.parent_config else None
    return {
        "values": state.values,
        "next": state.next,
        "tasks": [_task(each) for each in state.tasks],
        "interrupts": state.interrupts,
        "metadata": without_secrets(state.metadata or {}),
        "created_at": state.created_at,
        "checkpoint": checkpoint,
        "checkpoint_id": checkpoint["checkpoint_id"],
        "parent_checkpoint": parent,
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _task(task: PregelTask) -> Object:
    inner: Any = task.state  # a subgraph's state, or only its address
    is_state = isinstance(inner, StateSnapshot)
    return {
        **{name: getattr(task, name) for name in ("id", "name", "path", "interrupts", "result")},
        "error": str(task.error) if task.error else None,
        "checkpoint": None if is_state or not inner else _checkpoint(inner),
        "state": shown(inner) if is_state else None,
    }


def _checkpoint(config: Any) -> Object:
    given = config["configurable"]
    address = {name: given.get(name) for name in ("thread_id", "checkpoint_ns", "checkpoint_id")}
    return address | ({"checkpoint_map": given["checkpoint_map"]} if given.get("checkpoint_map") else {})
