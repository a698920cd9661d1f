"""The graphs that the kill test hosts."""

import os
import time

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from tests.support.graphs import Scripted


def echo(state):
    time.sleep(0.02)
    return {"messages": [AIMessage(state["messages"][-1].content)]}


def pay(invoice: str) -> str:
    """Pay an invoice."""
    with open(os.environ["LEDGER"], "a") as ledger:
        print(invoice, file=ledger)
    time.sleep(0.05)  # so that a kill can fall between the payment and its result
    return f"Paid {invoice}"


class Payer(Scripted):
    def _generate(self, messages, *args, **options):
        last = messages[-1]
        call = {"name": "pay", "args": {"invoice": last.content}, "id": f"call-{last.content}"}
        reply = AIMessage("", tool_calls=[call]) if last.type == "human" else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _restartable(node):
    return (
        StateGraph(MessagesState).add_node("node", node, retry_policy=RetryPolicy()).add_edge(START, "node")
    )


nested_echo = _restartable(_restartable(echo).compile())
paying = create_agent(Payer(), [pay])
