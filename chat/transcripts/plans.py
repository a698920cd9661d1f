"""A planner's plan. A transcript holds only messages, but the calls of `update_plan` say what it was."""

from typing import Any

from chat.agents.planning import plan_in, update_plan
from chat.transcripts.transcript import Transcript

Plan = list[dict[str, Any]] | None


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
                plan = plan if (called := plan_in(calls[message.tool_call_id])) is None else called
            plans[index].append(plan)
        asked[index] = calls
    return plans
