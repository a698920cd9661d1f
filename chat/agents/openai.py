"""Chat models that speak OpenAI's Chat Completions. Importing this needs the `openai` extra."""

from typing import Any

from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI


class _KeepsWords(BaseChatOpenAI):
    """Keeps a streamed refusal and reasoning, and sends reasoning back. LangChain does none of that."""

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], *args: Any, **kwargs: Any
    ) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(chunk, *args, **kwargs)
        if generation and chunk.get("choices"):
            for key in ("refusal", "reasoning_content"):
                if words := chunk["choices"][0]["delta"].get(key):
                    generation.message.additional_kwargs[key] = words
        return generation

    def _get_request_payload(self, input_: Any, **kwargs: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **kwargs)
        messages = self._convert_input(input_).to_messages()
        for sent, message in zip(payload.get("messages", ()), messages, strict=False):
            if reasoning := message.additional_kwargs.get("reasoning_content"):
                sent["reasoning_content"] = reasoning
        return payload


def model_class(provider: str) -> type:
    if provider == "openai":
        return type("OpenAIModel", (_KeepsWords, ChatOpenAI), {})
    from langchain_deepseek import ChatDeepSeek

    return type("DeepSeekModel", (_KeepsWords, ChatDeepSeek), {})
