"""A demo conversation in which the `notes` agent waits for an approval."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage

from chat.agents import notes
from chat.agents.offline import OfflineModel
from chat.transcripts.demo.in_memory import saver_for
from workflows.models import Workflow

THREAD_ID = "demo-approval"


def create(owner: Any) -> None:
    fields = {"title": "Demo: approve, edit or reject a tool call", "agent": "notes", "external": False}
    if not Workflow.objects.for_thread(owner.pk, THREAD_ID, **fields)[1]:
        return
    with saver_for(owner) as saver:  # the offline model asks, whichever model the server has
        agent = create_agent(OfflineModel(), middleware=notes.MIDDLEWARE, checkpointer=saver)
        asked = HumanMessage("Note: Call the dentist tomorrow before nine")
        agent.invoke({"messages": [asked]}, {"configurable": {"thread_id": THREAD_ID}})
