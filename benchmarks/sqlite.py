"""Threadfold on SQLite beside `SqliteSaver`."""

import os
from argparse import Namespace
from collections.abc import Iterator

from django.contrib.auth.models import User
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.figures import Row, at_least, at_most, duration, medians, size
from benchmarks.replay import Replay, conversation
from checkpoints.inspector.sizes import SQLITE_SIZE, database_size
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from tests.support.recorded import turns
from workflows.search.updating import catch_up


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    messages = conversation(arguments.transcripts, 1000)
    ours = Replay(DjangoSaver(User.objects.create_user("bench")), _our_bytes, messages)
    with SqliteSaver.from_conn_string(f"{os.environ['THREADFOLD_HOME']}/peer.sqlite3") as saver:
        saver.setup()
        peer = Replay(saver, lambda: saver.conn.execute(SQLITE_SIZE).fetchone()[0], messages)
        for turn in turns(messages):
            ours.play(turn)
            peer.play(turn)
        ours.check(messages)
        peer.check(messages)
        yield at_least("SQLite: size, against `SqliteSaver`", size, ours.size, peer.size)
        yield at_most("SQLite: `put`", duration, ours.put, peer.put)
        yield at_most("SQLite: the whole replay", duration, ours.seconds, peer.seconds)
        cold, theirs = medians(ours.read, peer.read)
        yield at_most("SQLite: newest state with no cache", duration, cold, theirs)


def _our_bytes() -> int:
    catch_up()
    return database_size()
