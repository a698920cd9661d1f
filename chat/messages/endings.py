"""Whether an agent's reply is whole, worked out from what its provider said about how it ended."""

import re
from dataclasses import dataclass
from typing import Any

from chat.messages.loose import object_of

# Each reason that the API gives as `incomplete`, and what a page says about it.
NOTICES = {
    "length": "This reply was cut off at the model's length limit.",
    "content_filter": "The provider's content filter stopped this reply.",
    "refusal": "The model refused to answer.",
    "stream_lost": "The provider's stream ended before this reply did.",
    "unfinished": "The model's provider ended this reply for an unusual reason, so it may not be whole.",
    "empty": "The model's reply was empty.",
}
# Where LangChain's integrations put the provider's word for the ending, and what those words mean.
_ENDING_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
_REASONS = {
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"], "length"),
    **dict.fromkeys(
        ["content_filter", "content_filtered", "guardrail_intervened", "safety"], "content_filter"
    ),
    "refusal": "refusal",
}
# Any other ending is `unfinished`. Some servers say theirs twice, which LangChain joins into one word.
_WHOLE = re.compile(
    r"(stop|stop_sequence|end|end_turn|eos|eos_token|completed?|finished|tool_use|tool[_-]calls?|function_call)+"
)
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_BESIDE_CONTENT = ("tool_calls", "invalid_tool_calls", "function_call", "tool_info", "audio")


@dataclass(frozen=True)
class Incomplete:
    reason: str
    words: str = ""  # of a refusal, where the provider gave them apart from the reply's text

    @property
    def notice(self) -> str:
        return NOTICES[self.reason]


def incomplete(stored: Any) -> Incomplete | None:
    """What is wrong with an agent's reply, given as plain data. `None` if it is whole."""
    if not isinstance(stored, dict):
        return None
    fields = {**object_of(stored.get("additional_kwargs")), **stored}
    metadata = object_of(fields.get("response_metadata"))
    content = fields.get("content")
    blocks = content if isinstance(content, list) else [content]

    words = fields.get("refusal") or object_of(metadata.get("stop_details")).get("explanation")
    if isinstance(words, str) and words:
        return Incomplete("refusal", "" if words == content else words)
    if any(object_of(block).get("type") == "refusal" for block in blocks):
        return Incomplete("refusal")
    if reason := _stated_reason(fields, metadata):
        return Incomplete(reason)
    if _lost_its_stream(fields, metadata):
        return Incomplete("stream_lost")
    if not any(map(_says_something, blocks)) and not any(fields.get(key) for key in _BESIDE_CONTENT):
        return Incomplete("empty")
    return None


def _stated_reason(fields: dict[str, Any], metadata: dict[str, Any]) -> str | None:
    if (exported := str(fields.get("incomplete"))) in NOTICES:
        return exported
    endings = [source.get(key) for source in (metadata, fields) for key in _ENDING_KEYS]
    endings.append(object_of(metadata.get("incomplete_details")).get("reason"))  # OpenAI's Responses API
    words = [ending.lower() for ending in endings if ending and isinstance(ending, str)]
    otherwise = "unfinished" if words and not any(map(_WHOLE.fullmatch, words)) else None
    return next(filter(None, map(_REASONS.get, words)), otherwise)


def _lost_its_stream(fields: dict[str, Any], metadata: dict[str, Any]) -> bool:
    """These two providers end every stream by saying why. Their clients accept one that just stops."""
    from_a_model_call = str(fields.get("id")).startswith("lc_run-")
    ended = any(key in metadata for key in (*_ENDING_KEYS, "status"))
    return from_a_model_call and metadata.get("model_provider") in ("openai", "anthropic") and not ended


def _says_something(block: Any) -> bool:
    if isinstance(block, dict):
        if block.get("type") != "text":
            return block.get("type") not in _THOUGHTS
        block = block.get("text")
    return bool(block.strip()) if isinstance(block, str) else block is not None
