"""The form for the input of a hosted graph that takes no messages."""

import json
from contextlib import suppress
from typing import Any

from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import TypeAdapter

from chat.agents.registry import AgentUnavailable
from chat.engine.graphs import is_built_in
from chat.engine.threads import graph_of
from chat.turns.history import MESSAGES
from chat.turns.settings import next_spec
from workflows.models import Workflow

_EMPTY = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def input_context(workflow: Workflow) -> dict[str, Any]:
    """For `graph_input.html`. Such a graph opens in Steps, unless the chat shows another of its channels."""
    example = None
    if not (workflow.external or workflow.message_channel == MESSAGES or is_built_in(workflow.agent)):
        with suppress(AgentUnavailable), graph_of(workflow, next_spec(workflow)) as graph:
            if MESSAGES not in graph.channels:
                example = json.dumps(_example(graph), indent=2, ensure_ascii=False)
    return {"example_input": example, "opens_in_steps": bool(example) and not workflow.message_channel}


def _example(graph: Pregel) -> Any:
    """The fields of the graph's input, each with its default or an empty value."""
    with suppress(Exception):  # the types are the user's, and not every type has a JSON schema
        schema = graph.get_input_jsonschema()
        fields = schema.get("properties", {}).items()
        return {name: field.get("default", _empty(field)) for name, field in fields} or _empty(schema)
    if not isinstance(graph, CompiledStateGraph):
        return {}
    # Before Python 3.12, a `typing.TypedDict` has no schema, but each of its channels may.
    example = dict.fromkeys(channels := graph.builder.schemas[graph.builder.input_schema])
    for name, channel in channels.items():
        with suppress(Exception):
            example[name] = _empty(TypeAdapter(channel.UpdateType).json_schema())  # type: ignore[union-attr]
    return example


def _empty(schema: dict[str, Any]) -> Any:
    return _EMPTY.get(str(schema.get("type")))
