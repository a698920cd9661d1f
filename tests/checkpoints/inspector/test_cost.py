"""A page of steps must not cost more as its workflow grows. Queries and the rows they give are counted."""

from contextlib import contextmanager

import pytest
from django.db import connection
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph

from tests.support.graphs import DeltaState, T
from threadfold.cache import cache

SHORT, LONG = 210, 410  # both past the 200 links that a walk fetches at once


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


# Messages are read only for a DeltaChannel: one blob for each snapshot, for the list and for the chosen step.
@pytest.mark.skipif(connection.vendor == "postgresql", reason="its raw statements bypass Django's cursors")
@pytest.mark.parametrize(
    ("messages", "more_rows"), [(MessagesState, 0), (DeltaState, 2 * (LONG - SHORT) // 5)]
)
def test_a_page_costs_the_same_however_long_the_run(api, saver, messages, more_rows):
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
            *(f"/api/v1/{path}steps/?page_size=50&channel={c}" for c in ("", "count", "rare")),
        ):
            cache.clear()
            with counted() as cost:
                assert api.client.get(address).status_code == 200
            costs[-1].append(cost)
    for short, long in zip(*costs, strict=True):
        assert long["queries"] == short["queries"]
        assert long["rows"] <= short["rows"] + more_rows
