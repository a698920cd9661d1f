"""OpenAI's chat model. Importing this needs the `openai` extra."""

from typing import Any

from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI


class OpenAIModel(ChatOpenAI):
    """Keeps the words of a streamed refusal, which LangChain drops, where it keeps an unstreamed one's."""

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], *args: Any, **kwargs: Any
    ) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(chunk, *args, **kwargs)
        if generation and chunk.get("choices") and (words := chunk["choices"][0]["delta"].get("refusal")):
            generation.message.additional_kwargs["refusal"] = words
        return generation
