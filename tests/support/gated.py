"""Agents that decide, pay a bill and reply, with a gate at each of those places."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, interrupt

from tests.support.gates import gate
from tests.support.graphs import calls


class _Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "gated"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        paid = isinstance(messages[-1], ToolMessage)
        gate("reply" if paid else "decide")
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage("Done") if paid else calls(("pay", {})))]
        )


def pay() -> str:
    """Pay the bill."""
    gate("pay")
    return "Paid"


def _pay_by_hand(state):
    return {"messages": [ToolMessage(pay(), tool_call_id=state["messages"][-1].tool_calls[0]["id"])]}


def _ask_then_pay(state):
    interrupt("Pay?")
    return {"messages": [AIMessage(pay())]}


def _think(state):
    return {"messages": [_Model().invoke(state["messages"])]}


def _chain(**nodes):
    """Every node has a retry policy, which says that it is safe to run again, except those that pay."""
    graph, last = StateGraph(MessagesState), START
    for name, node in nodes.items():
        graph.add_node(name, node, retry_policy=None if name in ("tools", "ask", "inner") else RetryPolicy())
        graph.add_edge(last, name)
        last = name
    return graph


def _beside_slow(graph):
    return graph.add_node("slow", _held_at("slow"), retry_policy=RetryPolicy()).add_edge(START, "slow")


def _held_at(name):
    return lambda state: gate(name)


flat = create_agent(_Model(), [pay])
nested = _chain(inner=flat)
by_hand = _chain(decide=_think, tools=_pay_by_hand, reply=_think)
approving = create_agent(_Model(), [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
nested_approving = _chain(inner=approving)
asking = _chain(ask=_ask_then_pay)
parallel = _beside_slow(_chain(inner=flat))
breaking = _chain(decide=_think, tools=_pay_by_hand).compile(interrupt_before=["tools"])
breaking_after = _chain(decide=_think, tools=_pay_by_hand).compile(interrupt_after=["decide"])
nested_breaking = _chain(slow=_held_at("slow"), inner=breaking)
reviewed = _chain(review=_held_at("review"), inner=flat).compile(interrupt_before=["review"])
parallel_breaking = _beside_slow(_chain(inner=breaking))


def __getattr__(name):
    if name != "deep":
        raise AttributeError(name)
    from deepagents import create_deep_agent  # slow to import, and most processes do not need it

    return create_deep_agent(_Model(), [pay])
