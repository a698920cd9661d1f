"""What the formats share: a conversation as a format's module fills it in, and its checks."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from chat.messages import facts
from chat.messages.loose import object_of
from chat.messages.message import Message, read
from chat.transcripts import fingerprint, unshown
from chat.transcripts.linking import Node, Tree, as_id, id_text
from chat.transcripts.transcript import SOURCE, Line, Note, Transcript
from threadfold.errors import Invalid
from workflows import limits

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function")},
    "human": "user",
    **dict.fromkeys(["ai", "model", "gpt", "chatgpt", "bot"], "assistant"),
}
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_LONGEST_TITLE = 255
# An earlier date is a counter or stands for none. It must not make a conversation old enough to prune.
_EARLIEST = datetime(1980, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[0-9]{9,}(\.[0-9]+)?")


@dataclass
class Draft:
    """The values are as the file gives them. `finish` checks them."""

    nodes: list[Node]
    id: Any = None
    title: Any = None
    system: Any = None  # a prompt that the file keeps apart from the messages
    model: Any = None  # that of the replies which name none
    chosen_id: Any = None  # a node on the branch that was open
    created_at: Any = None
    updated_at: Any = None
    notes: list[Note] = field(default_factory=list)

    def leave_out(self, fields: dict[str, Any], used: Collection[str], *, only_words: bool = True) -> None:
        """Note the conversation's other fields. Nobody misses a chat program's ids and switches."""
        for key, value in unused(fields, used).items():
            if not only_words or unshown.holds_words(value):
                self.notes.append(Note(f"A conversation's field “{key[:50]}” was left out."))

    def finish(self, messages: Any) -> Transcript:
        """`messages` are the file's own, which name a conversation that has no id."""
        if not isinstance(self.title, str | None):
            raise Invalid("“title” must be text.")
        thread_id = as_id(self.id, "The conversation's “id”")
        if not self.nodes and not thread_id:
            raise Invalid("The conversation has no messages and no id.")
        thread_id = thread_id or fingerprint.of_conversation(messages)
        limits.check_thread_id(thread_id)
        title = limits.storable(self.title or "")
        if len(title) > _LONGEST_TITLE:
            self.notes.append(Note(f"A title was cut to {_LONGEST_TITLE} characters."))

        tree = Tree(self.nodes)
        chosen = tree.leaf_from(self.chosen_id)
        line_of: dict[int | None, int] = {index: n for n, index in enumerate(sorted(tree.parents))}
        lines = [self._line(index, line_of.get(tree.parents[index])) for index in sorted(tree.parents)]
        if not lines:
            self.notes.append(Note("A conversation has no messages, so it was imported empty."))
        elif not any(unshown.is_readable(each) for line in lines for each in line.messages):
            raise Invalid("None of its messages has any content that Threadfold can read.")
        self.notes += [note for line in lines for note in unshown.notes_about(line)]
        given = [self._date(self.created_at, ""), self._date(self.updated_at, "")]
        now = datetime.now(UTC)
        dates = [date for date in (*given, *(line.message.created_at for line in lines)) if date]
        dates = [date for date in dates if _EARLIEST <= date <= now]
        return Transcript(
            thread_id,
            title[:_LONGEST_TITLE],
            lines,
            order=[line_of[index] for index in tree.parents],
            chosen=line_of.get(chosen),
            created_at=given[0] if given[0] in dates else min(dates, default=None),
            updated_at=max(dates, default=None),
            notes=[*self.notes, *tree.notes],
        )

    def _line(self, index: int, parent: int | None) -> Line:
        node, number = self.nodes[index], index + 1
        data = _checked(node.message or {}, f"message {number}")
        fields = facts.fields_of(data)
        given = fields.get("created_at") or fields.get("timestamp") or fields.get("created")
        date = self._date(given, f"message {number}")
        data["created_at"] = date.isoformat() if date else given  # `None` says that nobody knows
        if data["role"] == "assistant" and isinstance(self.model, str) and not facts.model(fields):
            data["model"] = self.model
        pieces = _without_tool_results(data)
        if self.system and parent is None:
            prompt = {"role": "system", "content": self.system, "id": "system-prompt", "created_at": None}
            pieces.insert(0, _checked(prompt, "the system prompt"))
        messages = [_read(piece, number) for piece in pieces]
        given_id = messages[-1].id
        messages[-1].id = given_id or id_text(node.id)
        return Line(messages, parent, given_id, fingerprint.of_message(node.original or data), number)

    def _date(self, given: Any, where: str) -> datetime | None:
        date = date_of(given)
        if given and not date:
            what = "A date is not shown, because it is written neither as 2024-05-31T12:00 nor as Unix time."
            self.notes.append(Note(what, f"{where} {str(given)[:50]!r}".strip()))
        return date


def date_of(given: Any) -> datetime | None:
    if isinstance(given, str):
        given = float(given) if _NUMBER.fullmatch(given.strip()) else given.strip()
    return facts.created_at({"created_at": given})


def rank_by_date(given: Any) -> float:
    date = date_of(given)
    return date.timestamp() if date else 0


def objects(value: Any, what: str) -> list[dict[str, Any]]:
    """A list of objects, which may be absent. Anything else is refused, so that nothing is passed over."""
    if value is not None and not _all_of(value, dict):
        raise Invalid(f"{what} must be a list of objects.")
    return value or []


def unused(fields: dict[str, Any], used: Collection[str]) -> dict[str, Any]:
    """The other fields, but for those that are empty or switched off."""
    return {key: value for key, value in fields.items() if key not in used and (value or type(value) is int)}


def present(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _checked(data: dict[str, Any], what: str) -> dict[str, Any]:
    limits.check_nesting(what.capitalize(), data)
    role = _ROLES.get(str(data.get("role")).strip().lower())
    if role is None:
        roles = ", ".join(dict.fromkeys(_ROLES.values()))
        raise Invalid(f"{what.capitalize()} has the role {data.get('role')!r}. Use one of: {roles}.")
    content = data.get("content")
    if not isinstance(content, str | None) and not _all_of(content, str | dict):
        raise Invalid(f"The content of {what} must be text, null or a list of parts.")
    calls = objects(data.get("tool_calls"), f"The tool_calls of {what}")
    respelled = present(tool_calls=[_with_arguments(call, what) for call in calls])
    return _misfits_apart({**data, "role": role, **respelled})


def _with_arguments(call: dict[str, Any], what: str) -> dict[str, Any]:
    """A call with its arguments where OpenAI or LangChain has them, from wherever it had them."""
    function = object_of(call.get("function"))
    holder, wanted = (dict(function), "arguments") if function else (dict(call), "args")
    if key := next((key for key in (wanted, *_ARGUMENT_KEYS) if holder.get(key) is not None), None):
        holder[wanted] = holder.pop(key)
    if isinstance(text := holder.get(wanted), str):
        limits.check_item_count(f"A tool call in {what}", limits.json_items(text.encode(errors="replace")))
    return {**call, "function": holder} if function else holder


def _misfits_apart(data: dict[str, Any]) -> dict[str, Any]:
    """Move to `SOURCE` each field that a LangChain message of this role would misread or lose."""
    role = data["role"]
    fits = {
        "type": False,
        "message_type": role == "system",  # how an export writes a type that has no role
        "tool_calls": role == "assistant",
        "tool_call_id": role in ("tool", "function"),
        "status": role not in ("tool", "function") or data.get("status") in ("success", "error", "failure"),
        **{key: id_text(data.get(key)) for key in ("id", "name")},
        **{key: object_of(data.get(key)) for key in ("additional_kwargs", "response_metadata")},
    }
    misfits = {key: data[key] for key, fit in fits.items() if data.get(key) and not fit}
    kept = {key: value for key, value in data.items() if key not in misfits}
    return {**kept, SOURCE: {**object_of(data.get(SOURCE)), **misfits}} if misfits else data


def _all_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _read(data: dict[str, Any], number: int) -> Message:
    message = read(data)
    if message is None:
        raise Invalid(f"Message {number} cannot be read as a message.")
    if not all(call["name"] for call in message.tool_calls):
        raise Invalid(f"A tool call in message {number} has no name.")
    return message


def _without_tool_results(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Anthropic puts a tool's result in a block. Here it is a message, between what precedes and follows."""
    content = data.get("content")
    if data["role"] == "tool" or not isinstance(content, list) or not any(map(_is_result, content)):
        return [data]
    pieces: list[dict[str, Any]] = []
    for are_results, run in groupby(content, _is_result):
        blocks = list(run)
        pieces += map(_tool_message, blocks) if are_results else [{"role": data["role"], "content": blocks}]
    *earlier, last = pieces
    return [*({**piece, "created_at": data["created_at"]} for piece in earlier), {**data, **last}]


def _is_result(block: Any) -> bool:
    return object_of(block).get("type") == "tool_result"


def _tool_message(block: dict[str, Any]) -> dict[str, Any]:
    content = block.get("content")
    fits = isinstance(content, str | None) or _all_of(content, str | dict)
    return {
        "role": "tool",
        "content": content if fits else [{"type": "non_standard", "value": {"content": content}}],
        **present(
            tool_call_id=block.get("tool_use_id"),
            name=block.get("name"),
            status=block.get("is_error") and "error",
            block_fields=unused(block, ("type", "content", "tool_use_id", "name", "is_error")),
        ),
    }
