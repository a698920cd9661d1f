"""A planner's plan. A transcript holds only messages, but the calls of `update_plan` say what it was."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from chat.agents.planning import Step, update_plan
from chat.messages.loose import object_of
from chat.transcripts.transcript import Transcript

Plan = list[dict[str, Any]] | None

_STEPS = TypeAdapter(list[Step | str])


def plans_of(transcript: Transcript) -> dict[int, list[Plan]]:
    """For each line, the plan after each of its messages."""
    plans: dict[int, list[Plan]] = {}
    asked: dict[int, dict[str | None, Any]] = {}  # by line: the arguments of the latest reply's calls
    for index in transcript.order:
        line = transcript.lines[index]
        plan, calls = (None, {}) if line.parent is None else (plans[line.parent][-1], asked[line.parent])
        plans[index] = []
        for message in line.messages:
            if message.type == "agent" and transcript.agent == "planner":
                calls = {c["id"]: c["args"] for c in message.tool_calls if c["name"] == update_plan.name}
            elif message.type == "tool" and message.tool_call_id in calls and not message.failed:
                plan = _plan(calls[message.tool_call_id], plan)
            plans[index].append(plan)
        asked[index] = calls
    return plans


def _plan(arguments: Any, before: Plan) -> Plan:
    try:
        steps = _STEPS.validate_python(object_of(arguments).get("steps"))
    except ValidationError:
        return before
    return [(Step(description=step) if isinstance(step, str) else step).model_dump() for step in steps]
