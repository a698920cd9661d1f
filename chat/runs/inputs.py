"""What a run hands to its graph."""

import json
from typing import Any

from langgraph.types import Command

from chat.messages.langchain import user_message
from chat.models import Run


def graph_input(run: Run) -> Any:
    given = json.loads(run.graph_input)
    match given["kind"]:
        case "start":  # the message is already in the opening checkpoint
            return {}
        case "resume":
            return Command(resume=given["resume"])
        case "breakpoint":
            return Command(update={"messages": [user_message(given["content"], given["context"])]})
    return None
