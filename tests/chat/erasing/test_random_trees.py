"""Random turns, forks and deletions, against a list of the branches that there should be."""

import random
from itertools import count

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import MessagesState

from tests.support.graphs import DeltaState, T, at
from tests.support.pausing import chain
from tests.support.rows import tables_with


def replying(mark):
    return lambda state: {"messages": [AIMessage(f"{mark}{state['messages'][-1].content[1:]}")]}


def ends(thread):
    """By the texts of each branch: its last checkpoint."""
    nodes, paths = thread.get("tree/")["nodes"], {None: ()}
    for node in nodes:
        paths[node["key"]] = (*paths[node["parent_key"]], node["preview"])
    parents = {node["parent_key"] for node in nodes}
    return {paths[node["key"]]: node["fork_thread_ts"] for node in nodes if node["key"] not in parents}


def starts(branches):
    return {branch[:length] for branch in branches for length in range(1, len(branch) + 1)}


@pytest.mark.parametrize("seed", range(4))
def test_only_what_follows_the_message_goes(api, saver, delete, seed):
    rng, state = random.Random(seed), [MessagesState, DeltaState][seed % 2]
    nested = chain(replying("b")).compile()
    graph = chain(replying("a"), lambda _: {}, nested, replying("c"), state=state).compile(saver)
    thread, numbers = api.create(thread_id="t"), count()
    for _ in range(4):
        for _ in range(3):
            heads = [each["thread_ts"] for each in thread.messages() if each["content"].startswith("c")]
            config = rng.choice([T, *map(at, [*heads, *ends(thread).values()])])
            asked = HumanMessage(f"u<{next(numbers)}>")
            graph.invoke({"messages": [asked]}, config, durability=rng.choice(["sync", "exit"]))
        before = ends(thread)
        branch = rng.choice(sorted(before))
        target = branch[: rng.randint(max(len(branch) - 7, 1), len(branch))]
        delete(thread, thread.message(target[-1], head=before[branch]))

        after, kept = ends(thread), {each for each in starts(before) if each[: len(target)] != target}
        assert starts(after) == kept
        for texts, head in after.items():
            assert tuple(each.content for each in graph.get_state(at(head)).values["messages"]) == texts
        assert tables_with(target[-1]) == set()
