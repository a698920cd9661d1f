"""The `offline` model: a few rules and no language model, so that the product works without a key."""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from chat.agents.history import CONTEXT_HEADING
from chat.agents.planning import PLAN_HEADING
from chat.messages.questions import TOOL_NAME, parse

_HELP = (
    "I am the **offline** model: a few rules, not a language model. I know two things:\n\n"
    "- `Say hello`, and I repeat what follows *Say*.\n"
    "- `Help me choose between tea and coffee`, and I ask you a question.\n\n"
    "To talk to a real model, start the server with `THREADFOLD_MODEL` set."
)
_USUAL_OPTIONS = [
    {"label": "Simplicity", "description": "The fewest moving parts.", "recommended": True},
    {"label": "Speed", "description": "The quickest result."},
    {"label": "Cost", "description": "The lowest price."},
]


class OfflineModel(BaseChatModel):
    tool_names: list[str] = []

    @property
    def _llm_type(self) -> str:
        return "offline"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> "OfflineModel":
        return self.model_copy(update={"tool_names": [tool.name for tool in tools]})

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        for word in re.findall(r"\S+\s*" if len(reply.text) < 2000 else r"(?s).{1,500}", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        calls: Any = [{**call, "args": json.dumps(call["args"]), "index": 0} for call in reply.tool_calls]
        yield ChatGenerationChunk(
            message=AIMessageChunk(content="", tool_call_chunks=calls, chunk_position="last")
        )

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        last = next((each for each in reversed(messages) if isinstance(each, HumanMessage)), HumanMessage(""))
        text = last.text.partition(CONTEXT_HEADING)[0].strip()
        said = re.fullmatch(r"say\s+(.+)", text, re.IGNORECASE | re.DOTALL)
        answered = "clarification_answer" in last.additional_kwargs
        has_plan = PLAN_HEADING in messages[0].text
        if (
            "update_plan" in self.tool_names
            and not isinstance(messages[-1], ToolMessage)
            and not (said and has_plan)
        ):
            return _call("update_plan", {"steps": _plan(text[:60], answered)})
        if answered:
            return AIMessage(f"You chose **{text}**.")
        if said:
            return AIMessage(said[1])
        if text.lower().startswith("help me choose"):
            question = _question(text[len("help me choose") :])
            if TOOL_NAME in self.tool_names:
                return _call(TOOL_NAME, question)
            return AIMessage(
                f"{question['question']} {', '.join(each['label'] for each in question['options'])}?"
            )
        return AIMessage(_HELP)


def summarise(messages: list[Any]) -> str:
    asked = [each.text[:40] for each in messages if isinstance(each, HumanMessage)]
    return f"{len(messages)} earlier messages. The last requests were: {'; '.join(asked[-2:])}"


def _call(name: str, arguments: dict[str, Any]) -> AIMessage:
    return AIMessage(
        "", tool_calls=[{"name": name, "args": arguments, "id": f"call_{uuid.uuid4().hex[:16]}"}]
    )


def _question(rest: str) -> dict[str, Any]:
    listed = re.split(r"\bbetween\b|:", rest[:1000], maxsplit=1)[-1].strip(" .?!")
    labels = [label.strip() for label in re.split(r",|\bor\b|\band\b", listed) if label.strip()]
    options = [{"label": label, "recommended": label is labels[0]} for label in labels]
    named = parse({"question": "Which would you prefer?", "options": options})
    return named or {"question": "What matters most to you?", "options": _USUAL_OPTIONS}


def _plan(text: str, answered: bool) -> list[dict[str, str]]:
    first = f"Go ahead with “{text}”" if answered else f"Understand “{text}”"
    return [
        {"description": first, "status": "done"},
        {"description": "Work out the details", "status": "in_progress"},
        {"description": "Review the result with you", "status": "pending"},
    ]
