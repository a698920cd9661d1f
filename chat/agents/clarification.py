"""A LangChain middleware that lets an agent ask the user a question with options. Imports no Django."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, hook_config
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.config import get_config

from chat.agents.calls import MOST_FAILURES, caller_of, rounds_of_results
from chat.agents.prompts import with_prompt
from chat.messages import questions
from chat.messages.loose import object_of

# Threadfold's runner sets this config key to the owner's flag. The underscores keep it out of metadata.
OFFERED_KEY = "__threadfold_clarification"
_PROMPT = (
    f"When a request is ambiguous and the answer would change what you do, call `{questions.TOOL_NAME}` "
    "with one question and 2 to 6 distinct options, and mark at most one as recommended. Set `multiple` if "
    "the user may choose several. Your turn then ends. Ask one question at a time. Add no option for "
    "'other' or 'skip': the user can always answer in their own words, skip the question, or give a new "
    "instruction instead."
)
OWN_WORDS = "My answer to your question, in my own words: "
_GAVE_UP = "I need to know more, but could not form my question. Could you tell me more about what you want?"
# A JSON schema, not a model class, so that malformed arguments reach us and can be repaired.
_SCHEMA = {
    "type": "object",
    "required": ["question", "options"],
    "properties": {
        "question": {"type": "string"},
        "multiple": {"type": "boolean"},
        "options": {
            "type": "array",
            "minItems": questions.FEWEST_OPTIONS,
            "maxItems": questions.MOST_OPTIONS,
            "items": {
                "type": "object",
                "required": ["label"],
                "properties": {
                    "id": {"type": "string"},
                    "label": {"type": "string"},
                    "description": {"type": "string"},
                    "recommended": {"type": "boolean"},
                },
            },
        },
    },
}


def _ask(**arguments: Any) -> str:
    return json.dumps(questions.normalise(arguments), ensure_ascii=False)


class ClarificationMiddleware(AgentMiddleware):
    """Adds the `clarification_question` tool and its prompt, and ends the turn once a question is asked."""

    tools = [
        StructuredTool.from_function(_ask, name=questions.TOOL_NAME, description=_PROMPT, args_schema=_SCHEMA)
    ]

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        return _with_unparsed_calls(handler(self._offer(request)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return _with_unparsed_calls(await handler(self._offer(request)))

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return _refusal(request) or handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return _refusal(request) or await handler(request)

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Runs after every tool of the last call has its result, so ending here leaves no call dangling."""
        rounds = [
            [result for result in results if result.name == questions.TOOL_NAME]
            for results in rounds_of_results(state["messages"])
        ]
        if rounds and any(result.status == "success" for result in rounds[-1]):
            return {"jump_to": "end"}
        if rounds and rounds[-1] and sum(map(bool, rounds)) >= MOST_FAILURES:
            return {"jump_to": "end", "messages": [AIMessage(_GAVE_UP)]}
        return None

    def _offer(self, request: ModelRequest) -> ModelRequest:
        request = request.override(messages=[_as_an_answer(each) for each in request.messages])
        if _is_offered():
            return with_prompt(request, _PROMPT)
        return request.override(tools=[tool for tool in request.tools if tool not in self.tools])


def _is_offered() -> bool:
    return bool(get_config().get("configurable", {}).get(OFFERED_KEY, True))


def _as_an_answer(message: AnyMessage) -> AnyMessage:
    """Lets the model tell an answer in the user's own words from a new instruction."""
    if object_of(message.additional_kwargs.get(questions.ANSWER)).get("text"):
        return message.model_copy(update={"content": OWN_WORDS + message.text})
    return message


def _refusal(request: Any) -> ToolMessage | None:
    call = request.tool_call
    if call["name"] != questions.TOOL_NAME:
        return None
    try:
        if not _is_offered():
            raise ValueError("This tool is not available. Ask in plain text.")
        questions.normalise(call["args"])
        caller = caller_of(request)
        asked = (
            each
            for each in caller.tool_calls
            if each["name"] == call["name"] and questions.parse(each["args"])
        )
        if next(asked, call)["id"] != call["id"]:
            raise ValueError(
                "Only one question is shown at a time. Ask this one later, after the user has answered."
            )
    except ValueError as error:
        return ToolMessage(f"Not asked. {error}", tool_call_id=call["id"], name=call["name"], status="error")
    return None


def _with_unparsed_calls(response: ModelResponse) -> ModelResponse:
    """A call whose arguments are not JSON would end the turn in silence. Let it fail like any other."""
    for message in response.result:
        if isinstance(message, AIMessage):
            for call in [each for each in message.invalid_tool_calls if each["name"] == questions.TOOL_NAME]:
                message.invalid_tool_calls.remove(call)
                arguments = questions.parse(call["args"]) or {}
                message.tool_calls.append(
                    {"name": call["name"] or "", "args": arguments, "id": call["id"], "type": "tool_call"}
                )
    return response
