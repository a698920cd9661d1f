"""Sending a conversation to the model, in a plainer form if its provider refuses it."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import BaseMessage

from chat.agents.content import has_reasoning
from chat.agents.history import provider_ready
from chat.agents.plain import plain_forms
from chat.agents.providers import check_address, is_refusal
from chat.messages.message import LEFT_OUT

logger = logging.getLogger("threadfold")
_Handler = Callable[[ModelRequest], Awaitable[ModelResponse]]


class SendingMiddleware(AgentMiddleware):
    """Changes what the model is sent, and not the stored history. The reply says what was left out."""

    def __init__(self, provider: str) -> None:
        self._provider = provider

    async def awrap_model_call(self, request: ModelRequest, handler: _Handler) -> ModelResponse:
        messages: Any = provider_ready(request.messages, self._provider)
        request = request.override(messages=messages)
        try:
            return await handler(request)
        except Exception as error:
            if is_refusal(error) and (response := await _send_plainly(request, handler)):
                # Without the provider's words, which can quote the conversation.
                logger.info("The model's provider took only a plain form after %s.", type(error).__name__)
                return response
            check_address(error, self._provider)
            raise


async def _send_plainly(request: ModelRequest, handler: _Handler) -> ModelResponse | None:
    """`None` if the provider refuses every form."""
    refused = _as_sent(request.messages)
    for form in plain_forms(request.messages):
        if _as_sent(form.messages) == refused:
            continue
        messages: Any = form.messages
        try:
            response = await handler(request.override(messages=messages))
        except Exception as error:
            if not is_refusal(error):
                raise
            refused = _as_sent(messages)
        else:
            response.result[0].response_metadata[LEFT_OUT] = form.notice
            return response
    return None


def _as_sent(messages: Sequence[BaseMessage]) -> list[Any]:
    return [(each.type, each.name, each.content, has_reasoning(each)) for each in messages]
