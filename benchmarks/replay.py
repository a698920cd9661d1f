"""The work: recorded conversations, replayed through agents on each saver."""

import random
import statistics
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import psycopg
from django.apps import apps
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.postgres import PostgresSaver

from chat.messages.langchain import to_langchain
from chat.transcripts.formats.openai import parse
from chat.transcripts.jsonstream import conversations
from checkpoints.packing.packing import pack
from tests.support.postgres import Postgres
from tests.support.recorded import Actor, Build, flat, seeded_conversation, turns
from workflows.db import statements
from workflows.db.batches import batches
from workflows.models import Workflow
from workflows.search.updating import catch_up

_TURNS_IN_A_SEEDED_ONE = 8
TABLE_BYTES = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"


def short_conversations(path: Path | None) -> list[list[BaseMessage]]:
    """The file's conversations without their system messages, each message with a random UUID."""
    if path:
        with path.open(encoding="utf-8-sig") as file:
            transcripts = [parse(data) for _, data, _ in conversations(file)]
        found = [
            [to_langchain(line.message, "") for line in each.lines if line.message.type != "system"]
            for each in transcripts
        ]
    else:
        groups = batches(turns(seeded_conversation(5000)), _TURNS_IN_A_SEEDED_ONE)
        found = [[message for turn in group for message in turn] for group in groups]
    rng = random.Random(0)
    return [_with_ids(messages, rng) for messages in found]


def conversation(path: Path | None, count: int) -> list[BaseMessage]:
    """Those conversations joined into one, and repeated if they are too few."""
    joined = [message for messages in short_conversations(path) for message in messages]
    return _with_ids(islice(cycle(joined), count), random.Random(0))


def _with_ids(messages: Iterable[BaseMessage], rng: random.Random) -> list[BaseMessage]:
    """They also lose the importer's notes, which an agent's own messages would not have."""
    return [
        message.model_copy(
            update={"id": str(uuid.UUID(int=rng.getrandbits(128), version=4)), "additional_kwargs": {}}
        )
        for message in messages
    ]


def our_bytes() -> int:
    """What Threadfold's tables and indexes take in PostgreSQL, with the search index up to date."""
    catch_up()
    statements.query("VACUUM FULL")
    return int(statements.query(TABLE_BYTES)[0][0])


def pack_all() -> None:
    for workflow_id in Workflow.objects.values_list("pk", flat=True):
        pack(workflow_id, Workflow.objects.all())


def empty_our_tables() -> None:
    models = [model for name in ("checkpoints", "chat") for model in apps.get_app_config(name).get_models()]
    tables = [Workflow._meta.db_table, *(model._meta.db_table for model in models)]
    statements.query(f"TRUNCATE {', '.join(tables)} CASCADE")


def peer(postgres: Postgres) -> tuple[PostgresSaver, Callable[[], int]]:
    """A `PostgresSaver` in a new database, and the function that gives its size."""
    url = postgres.create(f"peer_{uuid.uuid4().hex}")
    connection: Any = psycopg.connect(url, autocommit=True, prepare_threshold=0)
    saver = PostgresSaver(connection)
    saver.setup()

    def size() -> int:
        connection.execute("VACUUM FULL")
        return connection.execute(TABLE_BYTES).fetchone()[0]

    return saver, size


class Replay:
    """An agent on one saver, with the time that it has taken and the space."""

    def __init__(
        self, saver: Any, size: Callable[[], int], messages: Sequence[BaseMessage], build: Build = flat
    ) -> None:
        self.saver, self.config = saver, {"configurable": {"thread_id": str(uuid.uuid4())}}
        self.puts: list[float] = []
        self.seconds, self._size, self._empty = 0.0, size, size()
        put = saver.put

        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            config = put(*arguments)
            self.puts.append(time.perf_counter() - started)
            return config

        saver.put = timed
        self.actor = Actor(build, saver, messages)

    def play(self, turn: Sequence[BaseMessage], config: Any = None) -> None:
        self.seconds += self.actor.play(turn, config or self.config)

    @property
    def size(self) -> int:
        return self._size() - self._empty

    @property
    def put(self) -> float:
        return statistics.median(self.puts[-100:])

    def read(self) -> Any:
        return self.saver.get_tuple(self.config)

    def check(self, messages: Sequence[BaseMessage], config: Any = None) -> None:
        """It reads back what the graph last returned, and that holds every word of the user's."""
        stored = self.actor.graph.get_state(config or self.config).values["messages"]
        said, kept = ([each.content for each in some if each.type == "human"] for some in (messages, stored))
        if stored != self.actor.messages or said != kept:
            raise SystemExit(f"{type(self.saver).__name__} did not read back the messages that it was given.")
