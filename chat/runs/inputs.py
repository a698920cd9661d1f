"""What a run hands to its graph. `Run.graph_input` keeps it as JSON."""

import json
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

from langgraph.pregel import Pregel
from langgraph.types import Command
from pydantic import BaseModel

from chat.messages.langchain import user_message
from chat.models import Run
from workflows.errors import Invalid

START = {"kind": "start"}  # the user's message is already in the opening checkpoint


def resuming(answers: dict[str, Any], held: Sequence[str] = ()) -> dict[str, Any]:
    """The input that goes on with a step, with these answers by interrupt id, or with none."""
    return {"kind": "resume", "resume": answers, "held": list(held)}


def stored(graph_input: dict[str, Any], context: dict[str, Any] | None) -> str:
    return json.dumps({**graph_input, "runtime_context": context})


def graph_input(run: Run) -> Any:
    given = json.loads(run.graph_input)
    match given["kind"]:
        case "start":
            return {}
        case "breakpoint":  # a run that an earlier release queued
            return Command(update={"messages": [user_message(given["content"], given["context"])]})
    # With `None`, LangGraph would take this for time travel: it would forget the step's answers, and
    # run its finished tasks again.
    return Command(resume=given.get("resume", {}))


def held(run: Run) -> list[str]:
    """The namespaces of the subgraphs that stay at their breakpoints."""
    return json.loads(run.graph_input).get("held", [])


def graph_context(run: Run) -> Any:
    """What the graph gets as `runtime.context`."""
    return json.loads(run.graph_input).get("runtime_context")


def check_context(graph: Pregel, context: dict[str, Any] | None) -> None:
    """Refuse now what LangGraph would fail on when it builds the graph's `context_schema`."""
    schema: Any = graph.context_schema
    if (
        context is not None
        and isinstance(schema, type)
        and (issubclass(schema, BaseModel) or is_dataclass(schema))
    ):
        try:
            schema(**context)
        except (TypeError, ValueError) as problem:
            raise Invalid(f"The agent does not take this context: {problem}", field="context") from None
