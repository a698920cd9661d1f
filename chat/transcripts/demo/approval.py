"""A demo conversation in which the `notes` agent waits for an approval."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from chat.agents import notes
from chat.agents.offline import OfflineModel
from checkpoints.savers import DjangoSaver
from workflows.models import Workflow

THREAD_ID = "demo-approval"


def create(owner: Any) -> None:
    fields = {"title": "Demo: approve, edit or reject a tool call", "agent": "notes", "external": False}
    if not Workflow.objects.for_thread(owner.pk, THREAD_ID, **fields)[1]:
        return
    # The offline model asks, whichever model the server has. The graph runs in memory, because LangGraph
    # saves from other threads, which cannot see the transaction that creates the demo.
    memory, saver = InMemorySaver(), DjangoSaver(owner=owner)
    config: Any = {"configurable": {"thread_id": THREAD_ID, "checkpoint_ns": ""}}
    agent = create_agent(OfflineModel(), middleware=notes.MIDDLEWARE, checkpointer=memory)
    agent.invoke({"messages": [HumanMessage("Note: Call the dentist tomorrow before nine")]}, config)
    for step in reversed(list(memory.list(config))):
        config = saver.put(config, step.checkpoint, step.metadata, {})
        writes = step.pending_writes or []
        for task_id in {task_id for task_id, _, _ in writes}:
            saver.put_writes(config, [write[1:] for write in writes if write[0] == task_id], task_id)
