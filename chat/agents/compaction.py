"""Replacing old messages by a summary, once what the model is sent outgrows its budget."""

from collections.abc import Callable, Iterable
from typing import Any

from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from chat.agents import content

# Estimates. An image costs about this much at the size that providers scale it down to.
_IMAGE_TOKENS = 1600
_PDF_BASE64_PER_TOKEN = 100
_CHARACTERS_PER_TOKEN = {"anthropic": 3.3}


class CompactionMiddleware(SummarizationMiddleware):
    """Counts and summarises messages as they are sent: with their attached context and files."""

    def __init__(
        self, model: BaseChatModel, provider: str, budget: int, summarizer: Callable[[Any], str] | None
    ) -> None:
        self._provider = provider
        super().__init__(
            model,
            trigger=("tokens", budget),
            keep=("tokens", max(budget // 4, 1)),
            token_counter=self._count,
            trim_tokens_to_summarize=2 * budget,
            summarizer=summarizer,
        )

    @property
    def name(self) -> str:
        return "_Compaction"  # its node's name, at which a stored run may have stopped

    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        stored = state["messages"]
        sent = [
            each.model_copy(update={"content": content.sendable(each, self._provider)}) for each in stored
        ]
        update = await super().abefore_model({**state, "messages": sent}, runtime)
        if update is None:
            return None
        remove_all, summary, *kept = update["messages"]
        summarised = len(stored) - len(kept)
        if summarised <= 1:  # that would start no thread group, and be made again at each step
            return None
        return {"messages": [remove_all, summary, *stored[summarised:]]}

    def _count(self, messages: Iterable[Any]) -> int:
        messages = list(messages)
        words = [message.model_copy(update={"content": str(message.text)}) for message in messages]
        rate = _CHARACTERS_PER_TOKEN.get(self._provider, 4)
        return count_tokens_approximately(words, chars_per_token=rate) + sum(map(_media_tokens, messages))


def _media_tokens(message: BaseMessage) -> int:
    blocks: Any = message.content if isinstance(message.content, list) else []
    return sum(
        _IMAGE_TOKENS + (len(block["base64"]) // _PDF_BASE64_PER_TOKEN if block["type"] == "file" else 0)
        for block in filter(content.is_media, blocks)
    )
