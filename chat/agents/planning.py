"""The planner's `plan` channel, and the tool that revises it."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.types import Command
from pydantic import BaseModel

from chat.agents.prompts import with_prompt

PLAN_HEADING = "The plan so far: "
_PROMPT = (
    "Keep a plan of the steps that the user's goal needs. Call `update_plan` with the whole plan when you "
    "first understand the goal, and again whenever you learn something that changes it."
)


class Step(BaseModel):
    description: str
    status: Literal["pending", "in_progress", "done"] = "pending"


def _last(_: Any, plan: Any) -> Any:
    return plan  # a model may call the tool twice at once


class PlanState(AgentState):
    plan: NotRequired[Annotated[list[dict[str, str]], _last]]


@tool
def update_plan(steps: list[Step | str], tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Replace the plan with these steps, in order."""
    plan = [(Step(description=step) if isinstance(step, str) else step).model_dump() for step in steps]
    result = ToolMessage(f"The plan has {len(plan)} steps.", tool_call_id=tool_call_id, name="update_plan")
    return Command(update={"plan": plan, "messages": [result]})


class PlanMiddleware(AgentMiddleware):
    state_schema = PlanState
    tools = [update_plan]

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        # In the prompt, because a summary may have replaced the calls that made it.
        plan = request.state.get("plan")
        so_far = f"\n{PLAN_HEADING}{json.dumps(plan, ensure_ascii=False, default=str)}" if plan else ""
        return await handler(with_prompt(request, _PROMPT + so_far))
