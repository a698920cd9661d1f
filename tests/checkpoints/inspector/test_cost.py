"""A page of steps must not cost more as its workflow grows. Queries and the rows they give are counted."""

from contextlib import contextmanager

import pytest
from django.db import connection
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph

from checkpoints.inspector import states
from tests.support.graphs import DeltaState, T
from threadfold.cache import cache

SHORT, LONG = 205, 265  # both past the 200 links that a walk fetches at once


@contextmanager
def counted():
    """Each SELECT is asked again for its number of rows."""
    sent, cost = [], {}

    def note(execute, sql, params, many, context):
        sent.append((sql, params))
        return execute(sql, params, many, context)

    with connection.execute_wrapper(note):
        yield cost
    cost.update(queries=len(sent), rows=0)
    with connection.cursor() as cursor:
        for sql, params in sent:
            if sql.lstrip().startswith(("SELECT", "WITH")):
                cursor.execute(sql, params)
                cost["rows"] += len(cursor.fetchall())


@pytest.mark.skipif(connection.vendor == "postgresql", reason="its raw statements bypass Django's cursors")
@pytest.mark.parametrize(
    ("messages", "new_snapshots"), [(MessagesState, 0), (DeltaState, (LONG - SHORT) // 5)]
)
def test_a_page_costs_the_same_however_long_the_run(api, saver, monkeypatch, messages, new_snapshots):
    monkeypatch.setattr(states, "_HEAVIEST_LISTED", 10_000)

    class State(messages):
        count: int
        rare: str

    def work(state):
        return {"count": state["count"] + 1, "messages": [AIMessage(f"Step {state['count']}")]}

    builder = StateGraph(State).add_node(work).add_edge(START, "work")
    builder.add_conditional_edges("work", lambda state: END if state["count"] in (SHORT, LONG) else "work")
    graph, costs = builder.compile(saver), []
    api.client.force_login(api.user)
    for start in ({"count": 0, "rare": "once"}, {"count": SHORT}):
        graph.invoke(start, {**T, "recursion_limit": LONG})
        path = api.thread().path
        costs.append([])
        for address in (
            f"/{path}steps/",
            *(f"/api/v1/{path}steps/?page_size=50&channel={c}" for c in ("", "count", "rare", "messages")),
        ):
            cache.clear()
            with counted() as cost:
                assert api.client.get(address).status_code == 200
            costs[-1].append(cost)
    (short_view, *short_pages), (long_view, *long_pages) = costs
    assert long_pages == short_pages
    # The view also opens one step. To compare a DeltaChannel there, it reads a blob for each snapshot.
    assert long_view["queries"] == short_view["queries"]
    assert long_view["rows"] <= short_view["rows"] + new_snapshots
