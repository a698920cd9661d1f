"""A real run to look through in the Steps view: todos, a file, a subagent, and a tool that fails.

The graphs and tools are real. The models follow a script.
"""

from contextlib import suppress
from typing import Annotated, Any, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from chat.transcripts.demo.in_memory import saver_for
from workflows.models import Workflow

THREAD_ID = "demo-failed-run"
_FILE = "/lyon.md"
_ITINERARY = (
    "# Lyon, two nights\nTrain: to be found\nHotel: to be booked\nSaturday: the old town\nSunday: the markets"
)


class _Trip(AgentState):
    budget: NotRequired[int]
    todos: NotRequired[list[dict[str, str]]]
    files: NotRequired[Annotated[dict[str, dict[str, str]], lambda old, new: {**old, **new}]]


class _Script(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> "_Script":
        return self


class OverBudget(Exception):
    pass


def _answer(runtime: ToolRuntime, text: str, **update: Any) -> Command:
    return Command(update={**update, "messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id)]})


def write_todos(todos: list[dict[str, str]], runtime: ToolRuntime) -> Command:
    """Replace the list of things to do."""
    return _answer(runtime, "Noted.", todos=todos)


def write_file(path: str, content: str, runtime: ToolRuntime) -> Command:
    """Create or replace a file."""
    return _answer(runtime, f"Wrote {path}.", files={path: {"content": content}})


def search_trains(to: str) -> str:
    """Find return fares."""
    return f"Friday 17:56 to {to}, back Sunday 18:04: 260 euros for two."


def buy_tickets(price: int, runtime: ToolRuntime) -> Command:
    """Pay for the train."""
    return _answer(runtime, "Bought.", budget=runtime.state["budget"] - price)


def book_hotel(hotel: str, price: int, runtime: ToolRuntime) -> Command:
    """Reserve a room."""
    left = runtime.state["budget"]
    if price > left:
        raise OverBudget(f"{hotel} costs {price} euros, and {left} are left")
    return _answer(runtime, "Booked.", budget=left - price)


def _model(*replies: tuple[str, dict[str, Any]] | str) -> _Script:
    """Says each text, or calls each tool, in turn."""
    return _Script(
        messages=(
            AIMessage(reply)
            if isinstance(reply, str)
            else AIMessage("", tool_calls=[{"name": reply[0], "args": reply[1], "id": f"call_{number}"}])
            for number, reply in enumerate(replies)
        )
    )


def _todos(*statuses: str) -> tuple[str, dict[str, Any]]:
    things = zip(("Draft the itinerary", "Buy the train tickets", "Book a hotel"), statuses, strict=True)
    return "write_todos", {"todos": [{"content": thing, "status": status} for thing, status in things]}


def create(owner: Any) -> None:
    if Workflow.objects.filter(owner=owner, thread_id=THREAD_ID).exists():
        return
    Workflow.objects.for_thread(owner.pk, THREAD_ID, title="Demo: a run that failed", external=True)
    found = "The 17:56 on Friday is 260 euros for two, return."
    researcher = create_agent(
        _model(("search_trains", {"to": "Lyon"}), found), [search_trains], name="researcher"
    )

    def research(question: str) -> str:
        """Ask the researcher."""
        return researcher.invoke({"messages": [HumanMessage(question)]})["messages"][-1].text

    planner = _model(
        _todos("in_progress", "pending", "pending"),
        ("write_file", {"path": _FILE, "content": _ITINERARY}),
        ("research", {"question": "Which train goes to Lyon on Friday evening?"}),
        ("write_file", {"path": _FILE, "content": _ITINERARY.replace("to be found", "Friday 17:56")}),
        _todos("completed", "completed", "in_progress"),
        ("buy_tickets", {"price": 260}),
        ("book_hotel", {"hotel": "Hotel du Parc", "price": 380}),
    )
    tools: list[Any] = [write_todos, write_file, research, buy_tickets, book_hotel]
    asked: Any = {"messages": [HumanMessage("Plan a weekend in Lyon for two, for 600 euros.")], "budget": 600}
    with saver_for(owner) as saver, suppress(OverBudget):
        agent = create_agent(planner, tools, state_schema=_Trip, checkpointer=saver)
        agent.invoke(asked, {"configurable": {"thread_id": THREAD_ID}})
