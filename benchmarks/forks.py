"""Reading a message with many alternatives. Ten times the forks should cost about ten times as much."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from django.contrib.auth.models import User
from django.test import Client
from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.figures import Row, at_most, duration, medians
from checkpoints.savers import DjangoSaver
from tests.support.graphs import put
from tests.support.postgres import Postgres
from workflows.models import Workflow

_SIBLINGS = (5000, 500)
_REWRITTEN = (400, 40)


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    user = User.objects.create_user("forks")
    client = Client(headers={"Host": "localhost"})
    client.force_login(user)

    def reader(route: str, count: int, *, rewritten: bool) -> Callable[[], None]:
        workflow = Workflow.objects.create(owner=user)
        newest = _fork(DjangoSaver(user), workflow.thread_id, count, rewritten=rewritten)
        query = {"thread_ts": newest, "message_id": f"edit {count - 1}"}

        def read() -> None:
            assert client.get(f"/api/v1/workflows/{workflow.pk}/{route}", query).status_code == 200

        return read

    for route, counts, kind in (("tree/", _SIBLINGS, "sibling"), ("branches/", _REWRITTEN, "rewritten")):
        many, few = medians(*(reader(route, n, rewritten=kind == "rewritten") for n in counts), rounds=5)
        yield at_most(f"{counts[0]:,} {kind} forks, against {counts[1]}: `{route}`", duration, many, few)


def _fork(saver: DjangoSaver, thread_id: str, count: int, *, rewritten: bool) -> str:
    """Give one reply `count` children, and return the newest checkpoint's id."""
    trunk = [HumanMessage("Hello", id="hello"), AIMessage("Hi", id="hi")]
    root = put(saver, {"configurable": {"thread_id": thread_id}}, {"messages": trunk})
    head: Any = root
    for n in range(count):
        edited = [*trunk, HumanMessage(f"Edit {n}", id=f"edit {n}")]
        head = put(saver, root, {"messages": edited})
        for text in ("Draft", "Reply") if rewritten else ():
            head = put(saver, head, {"messages": [*edited, AIMessage(text, id=f"reply {n}")]})
    return head["configurable"]["checkpoint_id"]
