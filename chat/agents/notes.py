"""What the `notes` agent can do: save a note in its `files` channel, once the user has approved it."""

import operator
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.types import Command

from chat.agents.calls import fault_of


class NotesState(AgentState):
    files: NotRequired[Annotated[dict[str, Any], operator.or_]]


@tool
def save_note(title: str, text: str, tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Save a note in this conversation. It replaces any note with the same title."""
    result = ToolMessage(f"Saved “{title}”: {text}", tool_call_id=tool_call_id, name="save_note")
    return Command(update={"files": {f"/{title}.md": {"content": text}}, "messages": [result]})


class NotesMiddleware(AgentMiddleware):
    state_schema = NotesState
    tools = [save_note]


MIDDLEWARE: list[Any] = [
    NotesMiddleware(),
    HumanInTheLoopMiddleware(
        {
            "save_note": {
                "allowed_decisions": ["approve", "edit", "reject"],
                "description": "Save this note?",
                "when": lambda request: not fault_of(request),
            }
        }
    ),
]
