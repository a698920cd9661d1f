"""Replacing old messages by a summary, once what the model is sent outgrows its budget."""

import logging
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.summarization import DEFAULT_SUMMARY_PROMPT
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage, get_buffer_string
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from chat.agents import content, offline
from chat.agents.history import SUMMARY_HEADING
from chat.agents.providers import is_refusal
from chat.messages.endings import incomplete

logger = logging.getLogger("threadfold")
# Estimates. An image costs about this much at the size that providers scale it down to.
_IMAGE_TOKENS = 1600
_PDF_BASE64_PER_TOKEN = 100
_BYTES_PER_TOKEN = 4


class CompactionMiddleware(AgentMiddleware):
    """LangChain's own replaces the history by whatever the model answers, and by less than all of it."""

    def __init__(self, model: BaseChatModel, budget: int) -> None:
        self._model, self._budget = model, budget

    @property
    def name(self) -> str:
        return "_Compaction"  # its node's name, at which a stored run may have stopped

    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        stored = state["messages"]
        sent = [each.model_copy(update={"content": content.sendable(each)}) for each in stored]
        sizes = list(map(_tokens, sent))
        if sum(sizes) < self._budget:
            return None
        kept = sum(total <= self._budget // 4 for total in accumulate(reversed(sizes)))
        end = len(sent) - max(kept, 1)
        # A summary of one message would start no thread group, and be made again at each step.
        while (end := _before_call(sent, end)) > 1:
            try:
                text = await self._summarise(sent[:end])
            except Exception as error:
                if not is_refusal(error):
                    raise
                end //= 2  # probably too long, so leave the newer half for the next step
                continue
            if not text:
                break
            summary = HumanMessage(SUMMARY_HEADING + text, additional_kwargs={"lc_source": "summarization"})
            return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), summary, *stored[end:]]}
        return None

    async def _summarise(self, messages: list[BaseMessage]) -> str | None:
        if isinstance(self._model, offline.OfflineModel):
            return offline.summarise(messages)
        # One huge message must not make every summary that includes it too long.
        longest = self._budget * _BYTES_PER_TOKEN
        texts = [
            each.model_copy(update={"content": content.shortened(each.text, longest)}) for each in messages
        ]
        prompt = DEFAULT_SUMMARY_PROMPT.format(messages=get_buffer_string(texts, format="xml"))
        reply = await self._model.ainvoke(content.encodable(prompt), {"tags": [TAG_NOSTREAM]})
        if fault := incomplete(vars(reply)):
            logger.warning("A summary was not used, so the history stays. %s", fault.notice)
            return None
        return reply.text.strip()


def _before_call(messages: Sequence[BaseMessage], end: int) -> int:
    """Move a cut back, so that it does not part a call from its results."""
    while end > 0 and messages[end].type == "tool":
        end -= 1
    return end


def _tokens(message: BaseMessage) -> int:
    """Text counts by its bytes, since a Chinese character costs about three times as much as a Latin one."""
    text = str(message.text)
    words = count_tokens_approximately([message.model_copy(update={"content": text})])
    blocks: Any = message.content if isinstance(message.content, list) else []
    media = (
        _IMAGE_TOKENS + (len(block["base64"]) // _PDF_BASE64_PER_TOKEN if block["type"] == "file" else 0)
        for block in filter(content.is_media, blocks)
    )
    return words + (len(text.encode()) - len(text)) // _BYTES_PER_TOKEN + sum(media)
