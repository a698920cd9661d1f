"""The flat graph on Threadfold, beside `PostgresSaver`, with and without `DeltaChannel`."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

from django.apps import apps
from django.contrib.auth.models import User
from langchain_core.messages import BaseMessage

from benchmarks import chart
from benchmarks.figures import Row, at_least, at_most, duration, medians, seconds, size
from benchmarks.replay import Replay, conversation, our_bytes, peer
from chat.transcripts.formats.openai import parse
from chat.transcripts.importer import import_transcript
from checkpoints.client import RemoteSaver
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from tests.support.recorded import flat_with_delta_channel, turns
from tests.support.server import Server
from threadfold.cache import cache
from threadfold.http import Connection
from workflows.db import statements
from workflows.models import Workflow
from workflows.tokens import create_token

_N = 1000


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    user, messages = User.objects.create_user("bench"), conversation(arguments.transcripts, 5 * _N)
    ours = Replay(DjangoSaver(user), our_bytes, messages)
    full, delta = (
        Replay(*peer(postgres), messages),
        Replay(*peer(postgres), messages, flat_with_delta_channel),
    )
    replays = {"Threadfold": ours, "PostgresSaver": full, "DeltaChannel": delta}
    curves: dict[str, list[tuple[int, int]]] = {name: [(0, 0)] for name in replays}
    done, fork = 0, None
    for turn in turns(messages[:_N]):
        if done < _N - 10 <= done + len(turn):
            fork = turn, [each.read().config for each in (ours, full)]
        for name, replay in replays.items():
            replay.play(turn)
            if done // 100 < (done + len(turn)) // 100:
                curves[name].append((done + len(turn), replay.size))
        done += len(turn)
    for replay in replays.values():
        replay.check(messages[:_N])
    chart.draw(curves, arguments.charts / "size.svg")

    size_at_n = ours.size
    yield at_least("Size, against `DeltaChannel`", size, size_at_n, delta.size, 1.8)
    yield at_most("`put`, against `PostgresSaver`", duration, ours.put, full.put, 0.4)
    yield at_most("`put`, against `DeltaChannel`", duration, ours.put, delta.put)
    yield at_most("The whole replay, against `DeltaChannel`", duration, ours.seconds, delta.seconds)
    cache.clear()
    cold, theirs = medians(ours.read, full.read)
    yield at_most("Newest state with no cache, against `PostgresSaver`", duration, cold, theirs, 1.4)

    for turn in turns(messages[_N : 2 * _N]):
        ours.play(turn)
    ours.check(messages[: 2 * _N])
    yield at_most("Size at 2,000 messages, against 1,000", size, ours.size, size_at_n, 2.1)

    assert fork
    yield from _forks(user, ours, full, *fork)
    with Server() as server:
        yield from _over_http(server, user, full, messages)


def _renamed(turn: Sequence[BaseMessage], suffix: str) -> list[BaseMessage]:
    return [message.model_copy(update={"id": str(message.id)[:-1] + suffix}) for message in turn]


def _forks(
    user: User, ours: Replay, full: Replay, turn: list[BaseMessage], configs: list[Any]
) -> Iterator[Row]:
    """Pages of 8 KB would hide one turn, so this adds up the rows themselves."""
    tables = [
        model._meta.db_table
        for app in ("checkpoints", "chat")
        for model in apps.get_app_config(app).get_models()
    ]

    def added(turn: list[BaseMessage], config: Any) -> int:
        sql = "SELECT " + " + ".join(
            f"(SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {table} t)" for table in tables
        )
        before = statements.query(sql)[0][0]
        ours.play(turn, config)
        return int(statements.query(sql)[0][0] - before)

    new, edit = added(_renamed(turn, "x"), None), added(_renamed(turn, "y"), configs[0])
    full.play(_renamed(turn, "y"), configs[1])
    yield at_most("Bytes for editing message 990, against a new turn", size, edit, new, 1.5)


def _over_http(server: Server, user: User, full: Replay, messages: list[BaseMessage]) -> Iterator[Row]:
    token = create_token(user)
    client = server.client(token)

    def reads(workflow: Workflow) -> tuple[Callable[[], Any], Callable[[], Any]]:
        page = partial(client.get, f"workflows/{workflow.pk}/messages/")
        [forked] = [each for each in page().json()["results"] if each["alternative_count"]]
        branches = partial(
            client.get, f"workflows/{workflow.pk}/branches/?thread_ts={forked['thread_ts']}&page_size=10"
        )
        assert len(branches().json()) == 1
        return page, branches

    def forks_in_history() -> None:
        parents = [str(each.parent_config) for each in full.actor.graph.get_state_history(full.config)]
        assert len(set(parents)) == len(parents) - 1

    short, usual, long = (reads(_forked(user, messages[:count])) for count in (500, _N, 5 * _N))
    yield at_least(
        "`branches/`, against `get_state_history`",
        duration,
        medians(usual[1])[0],
        seconds(forks_in_history),
        200,
    )
    for index, route in enumerate(("messages/", "branches/")):
        at_long, at_short = medians(long[index], short[index])
        yield at_most(f"`{route}` at 5,000 messages, against 500", duration, at_long, at_short, 1.5)
    late, soon = (_uploaded(RemoteSaver(server.url, token), messages, count) for count in (_N, 10))
    yield at_most("Bytes that `RemoteSaver` sends for a turn at 1,000, against at 10", size, late, soon, 1.5)


def _forked(user: User, messages: list[BaseMessage]) -> Workflow:
    """One checkpoint for each message, and an edit of the tenth from the end."""
    roles = {"human": "user", "ai": "assistant", "tool": "tool"}
    lines = [
        {"id": n, "parent_id": n - 1 or None, "role": roles[message.type], "content": message.content}
        for n, message in enumerate(messages, 1)
    ]
    edit = {**lines[-10], "id": "edit", "content": "An edit"}
    return import_transcript(user.pk, parse([*lines, edit]))[0]


def _uploaded(saver: RemoteSaver, messages: list[BaseMessage], count: int) -> int:
    replay, sizes = Replay(saver, int, messages), []
    replay.actor.graph.invoke({"messages": messages[:count]}, replay.config)
    post = Connection.post

    def counted(connection: Connection, operation: str, body: bytes) -> Any:
        sizes.append(len(body))
        return post(connection, operation, body)

    with patch.object(Connection, "post", counted):
        replay.play(_renamed(turns(messages)[0], "z"))
    return sum(sizes)
