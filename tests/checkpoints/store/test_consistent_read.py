"""A removal commits before each query of a read in turn. The read gives the old answer or the new one."""

import threading
from itertools import count

import pytest
from django.db import connection
from langchain_core.messages import AIMessage, HumanMessage

from tests.support.api import command
from tests.support.graphs import T, put
from workflows.db.connections import with_db_connection

LONG = " ".join(map(str, range(3000)))


def fill(saver):
    saver.delete_thread("t")
    config, messages = T, []
    for n, run in enumerate("aab"):
        messages.append((HumanMessage, AIMessage)[n % 2](f"{n} {LONG}", id=str(n)))
        config = put(saver, config, {"messages": messages}, {"run_id": run}, id=str(n), ts="")
        saver.put_writes(config, [("note", LONG)], "task")


def over_rest(route):
    def read(api, saver, path):
        response = api.client.get(f"/api/v1/{path}{route}")
        return response.json() if response.status_code == 200 else response.status_code

    return read


def graphql(api, saver, path):
    query = "{duoWorkflowWorkflows {nodes {latestCheckpoint {parentTs duoMessages {content threadTs}}}}}"
    return api.client.post("/api/graphql", {"query": query}, "application/json").json()


def page(api, saver, path):
    response = api.client.get(f"/{path}")
    return response.status_code, response.content.count(b"2998 2999")


READS = {
    "get_tuple": lambda api, saver, path: saver.get_tuple(T),
    "list": lambda api, saver, path: list(saver.list(T)),
    "messages": over_rest("messages/"),
    "checkpoints": over_rest("checkpoints/"),
    "trace": over_rest("trace/"),
    "graphql": graphql,
    "page": page,
}
OTHERS = {
    "prune": lambda saver: saver.prune(["t"]),
    "delete": lambda saver: saver.delete_thread("t"),
    "reindex": lambda saver: command("reindex"),
}
CASES = [(read, "prune") for read in READS] + [
    *((read, "delete") for read in ("get_tuple", "list", "messages", "graphql")),
    ("messages", "reindex"),
]


def with_other_before_query(number, other, read):
    """Gives what `read` gave, or nothing if it had fewer queries."""
    queries, happened = count(), []

    def before(execute, *statement):
        holds_a_lock = connection.in_atomic_block or statement[0].startswith("BEGIN")
        if not holds_a_lock and next(queries) == number:
            call = with_db_connection(other)
            thread = threading.Thread(target=lambda: happened.append(call()), daemon=True)
            thread.start()
            thread.join(60)
            assert happened
        return execute(*statement)

    with connection.execute_wrapper(before):
        answer = read()
    return [answer] if happened else []


@pytest.mark.parametrize(("read", "other"), CASES)
def test_a_read_gives_the_old_answer_or_the_new(api, saver, read, other):
    api.client.force_login(api.user)
    for number in count():
        fill(saver)
        path = api.thread().path

        def answer(path=path):
            return READS[read](api, saver, path)

        old = answer()
        during = with_other_before_query(number, lambda: OTHERS[other](saver), answer)
        if not during:
            break
        assert during[0] in (old, answer()), f"before query {number}"
    assert number >= 3


def test_two_first_reads_after_a_prune_agree(api, saver):
    for number in count():
        fill(saver)
        saver.prune(["t"])
        thread = api.thread()
        during = with_other_before_query(number, thread.texts, thread.texts)
        if not during:
            break
        assert during == [[f"{n} {LONG}" for n in range(3)]]
    assert number >= 3


def test_a_removal_does_not_end_a_list_after_its_first_page(saver, monkeypatch):
    monkeypatch.setattr("threadfold.saver._FIRST_BATCH", 2)

    def ids():
        return [each.checkpoint["id"] for each in saver.list(T)]

    for number in count():
        fill(saver)
        during = with_other_before_query(number, lambda: saver.delete_for_runs(["b"]), ids)
        if not during:
            break
        assert during[0] in (["2", "1", "0"], ["1", "0"]), f"before query {number}"
