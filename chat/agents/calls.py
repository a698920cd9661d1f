"""Tool calls that a model got wrong: each goes back to it as an error, a few times at most."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from chat.messages.endings import incomplete

MOST_FAILURES = 3
_NOT_JSON = "malformed_arguments"  # the one argument of a call whose own could not be parsed


def rounds_of_results(messages: Sequence[BaseMessage]) -> list[list[ToolMessage]]:
    """For each time that the model has spoken since the user did, the results of its calls."""
    rounds: list[list[ToolMessage]] = []
    for message in messages:
        if isinstance(message, HumanMessage):
            rounds = []
        elif isinstance(message, AIMessage):
            rounds.append([])
        elif isinstance(message, ToolMessage) and rounds:
            rounds[-1].append(message)
    return rounds


def caller_of(request: Any) -> AIMessage:
    """The reply that made a tool call."""
    return next(each for each in reversed(request.state["messages"]) if isinstance(each, AIMessage))


def fault_of(request: Any) -> str | None:
    """Why a tool call must not run, in words for the model."""
    if _NOT_JSON in request.tool_call["args"]:
        return "its arguments are not a valid JSON object"
    if incomplete(vars(caller_of(request))):
        return "your reply was cut off, so its arguments may not be whole"
    return None


class FaultyCallsMiddleware(AgentMiddleware):
    """Left alone, LangChain ends the turn in silence at a malformed call, and runs one that was cut off."""

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if tool := _keeps_failing(request.messages):
            words = f"I have stopped: my last {MOST_FAILURES} calls of `{tool}` did not succeed."
            return ModelResponse([AIMessage(words)])
        response = await handler(request)
        for message in response.result:
            if isinstance(message, AIMessage):
                _pass_malformed_calls_on(message)
        return response

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        call, problem = request.tool_call, fault_of(request)
        if problem is None:
            return await handler(request)
        return ToolMessage(
            f"This call was not run: {problem}.", tool_call_id=call["id"], name=call["name"], status="error"
        )


def _keeps_failing(messages: Sequence[BaseMessage]) -> str | None:
    """The tool that was last called, if nothing has succeeded in the last rounds."""
    rounds = rounds_of_results(messages)[-MOST_FAILURES:]
    failed = [results for results in rounds if {result.status for result in results} == {"error"}]
    return failed[-1][-1].name if len(failed) == MOST_FAILURES else None


def _pass_malformed_calls_on(message: AIMessage) -> None:
    """The graph goes on to its tools only for `tool_calls`."""
    message.tool_calls += [
        {"name": call["name"] or "", "args": {_NOT_JSON: call["args"]}, "id": call["id"], "type": "tool_call"}
        for call in message.invalid_tool_calls
    ]
    message.invalid_tool_calls = []
