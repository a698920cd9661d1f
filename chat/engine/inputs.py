"""What a run hands to its graph. `Run.graph_input` keeps it as JSON."""

import json
from dataclasses import is_dataclass
from typing import Any

from langgraph.pregel import Pregel
from langgraph.types import Command
from pydantic import BaseModel

from chat.messages.langchain import user_message
from chat.models import Run
from threadfold.errors import Invalid

START = {"kind": "start"}  # the user's message is already in the opening checkpoint
GO_ON = {"kind": "go_on"}  # a person's word to pass the breakpoints of a step
RETRY = {"kind": "continue"}  # at a step that an earlier run came to by itself


def resuming(answers: dict[str, Any]) -> dict[str, Any]:
    """The input that goes on with a step, with these answers by interrupt id, or with none."""
    return {"kind": "resume", "resume": answers}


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


def for_retry(ended: Run) -> dict[str, Any]:
    """The input that goes on where a run stopped. If that is where it began, it is the run's own again."""
    if ended.head_ts != ended.start_ts:
        return RETRY
    return resuming({}) if _is(ended, GO_ON) else json.loads(ended.graph_input)


def passes_breakpoint(run: Run) -> bool:
    """Whether a person chose to go on from the run's last checkpoint, at the top level."""
    return run.head_ts == run.start_ts and not _is(run, RETRY)


def passes_inner_breakpoints(run: Run) -> bool:
    """Only at its first attempt, since that may have brought a subgraph to its next breakpoint."""
    return _is(run, GO_ON) and not run.restarts


def _is(run: Run, given: dict[str, str]) -> bool:
    return json.loads(run.graph_input)["kind"] == given["kind"]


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
