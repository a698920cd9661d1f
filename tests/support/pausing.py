"""Agents that pause for a person. Their tools note what they did in `done`, and raise what is in `faults`."""

import json
import operator
import uuid
from dataclasses import dataclass
from functools import cache
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Send, interrupt

from tests.support.graphs import DeltaState, Scripted

done, faults = [], []


class Caller(Scripted):
    """Makes a call for each line `TOOL {json}` of a message, then repeats the results."""

    def _generate(self, messages, *args, **options):
        last = messages[-1]
        lines = [line.partition(" ") for line in last.text.splitlines() if line.endswith("}")]
        if isinstance(last, HumanMessage) and lines:
            calls = [
                {"name": name, "args": json.loads(args), "id": uuid.uuid4().hex} for name, _, args in lines
            ]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage(f"Finished: {last.text[-60:]}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def call(tool, **args):
    return f"{tool} {json.dumps(args)}"


def act(what):
    if what in faults:
        faults.remove(what)
        raise RuntimeError(f"{what} broke")
    done.append(what)
    return f"did {what}"


def send(to: str, copies: int = 1) -> str:
    """Send a letter."""
    return act(to if copies == 1 else f"{to} x{copies}")


def pay(to: str) -> str:
    """Pay, after asking."""
    return act(f"{to}:{interrupt(f'Pay {to}?')}")


def review(to: str) -> str:
    """Ask in the shape of LangGraph's HumanInterrupt."""
    config = {"allow_accept": True, "allow_edit": True, "allow_ignore": True, "allow_respond": False}
    [response] = interrupt([{"action_request": {"action": "review", "args": {"to": to}}, "config": config}])
    return act(json.dumps(response))


def _agent(**options):
    return create_agent(Caller(), [send, pay, review], **options)


def _approving(**options):
    allowed = {"send": {"allowed_decisions": ["approve", "edit", "reject"]}}
    return _agent(middleware=[HumanInTheLoopMiddleware(allowed, **options)])


def chain(*nodes, state=MessagesState, **options):
    named = [(f"n{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(state, **options).add_sequence(named).add_edge(START, "n0")


def asker(*questions):
    def ask(state):
        answers = ",".join(str(interrupt(question)) for question in questions)
        return {"messages": [AIMessage(act(f"{questions[0]}:{answers}"))]}

    return ask


def _worker(name):
    return lambda state: {"messages": [AIMessage(act(name))]}


def side_by_side(**nodes):
    graph = StateGraph(MessagesState)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph


tools = _agent()
approving = _approving()
per_call = _approving(interrupt_mode="per_call")
nested_tools = chain(tools)
nested_approving = chain(approving)
colour = chain(asker("colour"))
delta_colour = chain(_worker("first"), asker("colour"), state=DeltaState)
nested_colour = chain(chain(chain(_worker("first"), asker("colour")).compile()).compile())
remembering_colour = chain(chain(_worker("first"), asker("colour")).compile(checkpointer=True))
twice = chain(asker("one", "two"))
acts_between = chain(lambda state: act(f"one:{interrupt('one')}") and asker("two")(state))
nested_twice = chain(twice.compile())
parallel = side_by_side(a=asker("a"), b=asker("b"), c=_worker("c"))
nested_parallel = chain(parallel.compile())
fanned = (
    StateGraph(MessagesState)
    .add_node("ask", lambda name: asker(name)(None))
    .add_conditional_edges(START, lambda state: [Send("ask", name) for name in "ab"])
)
before_tools = _agent(interrupt_before=["tools"])
nested_before_tools = chain(before_tools)
remembering_before_tools = chain(_agent(interrupt_before=["tools"], checkpointer=True))
remembering_tools = chain(_agent(checkpointer=True))
_drafts_then_pauses = chain(_worker("draft"), _worker("send")).compile(interrupt_after=["n0"])
beside_breakpoint = side_by_side(a=asker("a"), b=_drafts_then_pauses)
nested_beside_breakpoint = chain(beside_breakpoint.compile())
_hidden = [_drafts_then_pauses]  # LangGraph cannot find it by looking at the node, as when a tool calls it
beside_hidden_breakpoint = side_by_side(a=asker("a"), b=lambda state: _hidden[0].invoke(state))
asks_then_pauses = chain(chain(asker("a"), _worker("send")).compile(interrupt_before=["n1"]))
pauses_twice = chain(chain(_worker("draft"), _worker("send")).compile(interrupt_before=["n0", "n1"]))
noted_before_tools = chain(
    lambda state: {"messages": [Caller().invoke(state["messages"])]},
    lambda state: {"messages": [SystemMessage("This needs a review.")]},
    ToolNode([send]),
).compile(interrupt_before=["n2"])
_stateless = chain(_worker("inner")).compile(checkpointer=False)
stateless = chain(_stateless, lambda state: _stateless.invoke(state))
stepwise = chain(_worker("draft"), lambda state: _worker(f"saw {state['messages'][-1].text}")(state)).compile(
    interrupt_before=["n1"]
)

_ask_in_a_task = task(lambda: asker("colour")(None))
functional = chain(lambda state: _ask_in_a_task().result())
_drafting, _acting = (
    chain(node).compile() for node in (_worker("draft"), lambda s: _worker(s["messages"][0].text)(s))
)


def _draft_ask_act(state):
    _drafting.invoke(state)
    return _acting.invoke({"messages": [AIMessage(f"colour:{interrupt('colour')}")]})


around = chain(_draft_ask_act)


@dataclass
class Customer:
    name: str


def _greet(state, runtime: Runtime[Customer]):
    visits = runtime.store.get(("visits",), runtime.context.name)
    runtime.store.put(
        ("visits",), runtime.context.name, {"count": visits.value["count"] + 1 if visits else 1}
    )
    return {"messages": [AIMessage(act(f"{runtime.context.name}, {'again' if visits else 'new'}"))]}


greeting = chain(_greet, asker("more"), _greet, context_schema=Customer).compile(store=InMemoryStore())


class Budget(MessagesState):
    budget: int
    log: Annotated[list, operator.add]


budgeting = chain(
    lambda state: {"budget": 900, "log": ["quote"]},
    lambda state: {"messages": [AIMessage(f"{state['budget']} {state['log']}")]},
    state=Budget,
)


@cache
def _deep():
    from deepagents import create_deep_agent  # slow to import

    helpers = [
        {
            "name": name,
            "description": name,
            "system_prompt": name,
            "tools": [send],
            "interrupt_on": {"send": True},
        }
        for name in ("north", "south")
    ]
    return create_deep_agent(Caller(), subagents=helpers)


def __getattr__(name):
    if name == "deep":
        return _deep()
    raise AttributeError(name)


DELEGATE = "\n".join(
    call("task", subagent_type=helper, description=call("send", to=to))
    for helper, to in [("north", "ann"), ("south", "bob")]
)


def host(settings, api, name):
    """A new workflow of one of these agents, with nothing done yet."""
    settings.THREADFOLD_AGENTS = f"{name}={__name__}:{name}"
    done.clear()
    faults.clear()
    return api.create(agent=name, thread_id="t")
