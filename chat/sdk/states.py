"""A thread's state and history, and edits of its state."""

from dataclasses import replace
from typing import Any

from pydantic import ConfigDict

from chat.engine.edits import Edit, edit_state
from chat.sdk import threads
from chat.sdk.base import Body, Call, Limit, Object, selected
from chat.sdk.snapshots import shown, states_of
from chat.turns.request import check_json
from chat.turns.settings import next_spec
from checkpoints.store.reader import Reader
from threadfold.errors import Invalid
from workflows.limits import check_name
from workflows.models import Workflow


class Checkpoint(Body):
    model_config = ConfigDict(extra="ignore")

    checkpoint_id: str | None = None
    checkpoint_ns: str = ""


class AtCheckpoint(Body):
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None

    def place(self, workflow: Workflow) -> tuple[str | None, str]:
        """The id and the namespace. `NotFound` if the thread has no such checkpoint."""
        checkpoint_id, namespace = (
            self.checkpoint.checkpoint_id or self.checkpoint_id,
            self.checkpoint.checkpoint_ns,
        )
        check_name("checkpoint", f"{checkpoint_id}{namespace}", None)
        if checkpoint_id:
            Reader(workflow).get(checkpoint_id, namespace)
        return checkpoint_id, namespace


class Lookup(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] = []


class History(AtCheckpoint):
    limit: Limit = 10
    before: str | Object = ""  # an id, a checkpoint or a config
    metadata: Object = {}
    select: list[str] = []


class Update(AtCheckpoint):
    values: Object = {}
    as_node: str | None = None


def get(call: Call, thread_id: str, checkpoint_id: str | None = None) -> Object:
    workflow = threads.find(call, thread_id)
    asked = call.body(Lookup) if call.request.method == "POST" else call.query(Lookup, lists=["select"])
    asked.checkpoint_id = checkpoint_id or asked.checkpoint_id
    with states_of(call, workflow) as states:
        return _selected(shown(states.at(*asked.place(workflow), asked.subgraphs)), asked.select)


def history(call: Call, thread_id: str) -> list[Object]:
    workflow = threads.find(call, thread_id)
    asked = call.body(History) if call.request.method == "POST" else call.query(History, lists=["select"])
    before: Any = asked.before
    if isinstance(before, dict):
        before = (before["configurable"] if isinstance(before.get("configurable"), dict) else before).get(
            "checkpoint_id"
        )
    checkpoint_id, namespace = asked.place(workflow)
    with states_of(call, workflow) as states:
        if checkpoint_id:  # as in LangGraph, the history of one checkpoint is only itself
            found = [states.at(checkpoint_id, namespace)]
        else:
            found = states.history(namespace, str(before) if before else None, asked.metadata, asked.limit)
    return [_selected(shown(each), asked.select) for each in found]


def update(call: Call, thread_id: str) -> Object:
    workflow, asked = threads.find(call, thread_id, "update", metadata={}), call.body(Update)
    if workflow.external is None:
        raise Invalid("The thread has no graph yet. Create it with a graph_id, or start a run on it first.")
    check_json("values", asked.values)
    checkpoint_id, namespace = asked.place(workflow)
    spec = replace(next_spec(workflow, None if namespace else checkpoint_id), user=call.user_as_json())
    as_node = None if asked.as_node == "__copy__" else asked.as_node
    edit = Edit(asked.values, checkpoint_id, namespace, as_node, keep_interrupts=True)
    head = edit_state(workflow, spec, edit)
    checkpoint = {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": head}
    return {"checkpoint": checkpoint, "configurable": checkpoint, "checkpoint_id": head}


def _selected(state: Object, select: list[str]) -> Object:
    """`values.KEY` selects one key of the state."""
    keys = [name.removeprefix("values.") for name in select if name.startswith("values.")]
    if keys and "values" not in select and isinstance(state["values"], dict):
        return {**selected(state, select), "values": selected(state["values"], keys)}
    return selected(state, select)
