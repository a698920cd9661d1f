"""The planner's `plan` channel, and the tool that revises it."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.types import Command
from pydantic import BaseModel, TypeAdapter, ValidationError

from chat.agents.prompts import with_prompt
from chat.messages.loose import object_of

PLAN_HEADING = "The plan so far: "
_PROMPT = (
    "Keep a plan of the steps that the user's goal needs. Call `update_plan` with the whole plan when you "
    "first understand the goal, and again whenever you learn something that changes it."
)


class Step(BaseModel):
    description: str
    status: Literal["pending", "in_progress", "done"] = "pending"


_STEPS = TypeAdapter(list[Step | str])


def plan_in(arguments: Any) -> list[dict[str, Any]] | None:
    """The plan that a call of `update_plan` sets, or `None` if its arguments are not valid."""
    try:
        steps = _STEPS.validate_python(object_of(arguments).get("steps"))
    except ValidationError:
        return None
    return [(Step(description=step) if isinstance(step, str) else step).model_dump() for step in steps]


def _last(_: Any, plan: Any) -> Any:
    return plan  # a model may call the tool twice at once


class PlanState(AgentState):
    plan: NotRequired[Annotated[list[dict[str, str]], _last]]


@tool
def update_plan(steps: list[Step | str], tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Replace the plan with these steps, in order."""
    plan = plan_in({"steps": steps})
    result = ToolMessage(f"The plan has {len(steps)} steps.", tool_call_id=tool_call_id, name="update_plan")
    return Command(update={"plan": plan, "messages": [result]})


class PlanMiddleware(AgentMiddleware):
    state_schema = PlanState
    tools = [update_plan]

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if plan := request.state.get("plan"):
            request = request.override(messages=_with_plan(request.messages, plan))
        return await handler(with_prompt(request, _PROMPT))


def _with_plan(messages: list[AnyMessage], plan: Any) -> list[AnyMessage]:
    """Add the plan where the calls no longer show it, as after a summary or an edit of the plan.

    It stays in one place, because signed reasoning is refused once anything before it has changed.
    """
    place, shown = 0, None
    for index, message in enumerate(messages):
        for call in message.tool_calls if isinstance(message, AIMessage) else ():
            if call["name"] == update_plan.name and (called := plan_in(call["args"])) is not None:
                place, shown = index + 1, called
    if shown == plan:
        return messages
    note = HumanMessage(f"[{PLAN_HEADING}{json.dumps(plan, ensure_ascii=False, default=str)}]")
    return [*messages[:place], note, *messages[place:]]
