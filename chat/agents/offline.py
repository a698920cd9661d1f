"""The `offline` model: a few rules and no language model, so that the product works without a key."""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from chat.agents.calls import rounds_of_results
from chat.agents.content import CONTEXT_HEADING, is_media
from chat.agents.history import GO_ON
from chat.agents.planning import PLAN_HEADING
from chat.messages.loose import object_of
from chat.messages.questions import ANSWER, TOOL_NAME, parse

_Call = tuple[str, dict[str, Any]]  # a tool and its arguments
_HELP = (
    "I am the **offline** model: a few rules, not a language model. Try one of these:\n\n"
    "- `Say hello`, and I repeat what follows *Say*.\n"
    "- `Help me choose between tea and coffee`, and I ask you a question.\n"
    "- `Help me choose several: milk, sugar, lemon`, and you can pick more than one.\n"
    "- `Note: buy tea`, to the `notes` agent, and I ask for your approval to save it.\n\n"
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
        calls: Any = [
            {**call, "args": json.dumps(call["args"]), "index": index}
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(
            message=AIMessageChunk(content="", tool_call_chunks=calls, chunk_position="last")
        )

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        has_plan = any(each.name == "update_plan" or PLAN_HEADING in each.text for each in messages)
        messages = [each for each in messages if not each.text.startswith((GO_ON, f"[{PLAN_HEADING}"))]
        requests = (each for each in reversed(messages) if each.type == "human")
        last = next(requests, HumanMessage(""))
        answer = object_of(last.additional_kwargs.get(ANSWER))
        text = answer.get("text") or last.text.partition(CONTEXT_HEADING)[0].strip()
        said = re.fullmatch(r"say\s+(.+)", text, re.IGNORECASE | re.DOTALL)
        results = (rounds_of_results(messages) or [[]])[-1]
        if "update_plan" in self.tool_names and not results and not (said and has_plan):
            return _calling(("update_plan", {"steps": _plan(text[:60], answer)}))
        if answer:
            return AIMessage(_acknowledgement(text, answer))
        if calls := self._requested_calls(text):
            done = [result for result in results if result.name != "update_plan"]
            return AIMessage("\n\n".join(map(_report, done))) if done else _calling(*calls)
        if said:
            return AIMessage(said[1])
        if text.lower().startswith("help me choose"):
            question = _question(text[len("help me choose") :])
            if TOOL_NAME in self.tool_names:
                return _calling((TOOL_NAME, question))
            return AIMessage(
                f"{question['question']} {', '.join(each['label'] for each in question['options'])}?"
            )
        if any(map(is_media, last.content)):
            return AIMessage(f"Your attachment arrived, but I cannot look at it. {_HELP}")
        return AIMessage(_HELP)

    def _requested_calls(self, text: str) -> list[_Call]:
        """`Note: TEXT`, or lines that read `Call TOOL {JSON}`, as far as the agent has those tools."""
        calls: list[_Call] = []
        if note := re.fullmatch(r"note:\s*(.+)", text, re.IGNORECASE | re.DOTALL):
            calls.append(("save_note", {"title": " ".join(note[1].split()[:4]), "text": note[1]}))
        for name, arguments in re.findall(r"(?im)^call ++([^\s{]++) *+(\{.*+)?\r?$", text):
            with suppress(ValueError, RecursionError):
                calls.append((name, json.loads(arguments or "{}")))
        return [call for call in calls if call[0] in self.tool_names]


def summarise(messages: list[Any]) -> str:
    asked = [each.text[:40] for each in messages if isinstance(each, HumanMessage)]
    return f"{len(messages)} earlier messages. The last requests were: {'; '.join(asked[-2:])}"


def _calling(*calls: _Call) -> AIMessage:
    listed = [{"name": name, "args": args, "id": f"call_{uuid.uuid4().hex[:16]}"} for name, args in calls]
    return AIMessage("", tool_calls=listed)


def _report(result: ToolMessage) -> str:
    outcome = "did not succeed" if result.status == "error" else "answered"
    said = result.text.rpartition("Tool response:")[2].strip()  # after LangChain's note on an edited call
    return f"`{result.name}` {outcome}: {said}"


def _acknowledgement(text: str, answer: dict[str, Any]) -> str:
    if answer.get("skip"):
        return "You left it to me, so I go with the option that I recommended."
    return f"You answered: {text}" if answer.get("text") else f"You chose **{text}**."


def _question(rest: str) -> dict[str, Any]:
    several = re.match(r"\s*several\b", rest, re.IGNORECASE)
    rest = rest[several.end() :] if several else rest
    listed = re.split(r"\bbetween\b|:", rest[:1000], maxsplit=1)[-1].strip(" .?!")
    labels = [label.strip() for label in re.split(r",|\bor\b|\band\b", listed) if label.strip()]
    options = [{"label": label, "recommended": label is labels[0]} for label in labels]
    named = parse({"question": "Which would you prefer?", "options": options})
    question = named or {"question": "What matters most to you?", "options": _USUAL_OPTIONS}
    return {**question, "multiple": True} if several else question


def _plan(text: str, answer: dict[str, Any]) -> list[dict[str, str]]:
    if answer.get("skip"):
        first = "Go ahead with the recommended option"
    else:
        first = f"Go ahead with “{text}”" if answer else f"Understand “{text}”"
    return [
        {"description": first, "status": "done"},
        {"description": "Work out the details", "status": "in_progress"},
        {"description": "Review the result with you", "status": "pending"},
    ]
