"""Adding to the system prompt."""

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import SystemMessage


def with_prompt(request: ModelRequest, text: str) -> ModelRequest:
    before = request.system_message.content if request.system_message else ""
    if isinstance(before, list):  # blocks, which may carry a provider's cache marks
        return request.override(
            system_message=SystemMessage([*before, {"type": "text", "text": f"\n\n{text}"}])
        )
    return request.override(system_message=SystemMessage(f"{before}\n\n{text}".strip()))
