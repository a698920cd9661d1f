"""Fifty conversations of their own length through `create_agent`, with each saver."""

import os
import subprocess
from argparse import Namespace
from collections.abc import Iterator

from django.contrib.auth.models import User

from benchmarks.figures import Row, at_least, at_most, duration, medians, size
from benchmarks.replay import Replay, our_bytes, pack_all, peer, short_conversations
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from tests.support.recorded import turns, with_tools
from tests.support.server import THREADFOLD, Server
from threadfold import RemoteSaver


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    conversations = short_conversations(arguments.transcripts)[:50]
    every = [message for messages in conversations for message in messages]
    # The server has a database of its own, so that the local saver's size is its alone.
    env = {**os.environ, "DATABASE_URL": postgres.create("remote")}
    with Server(env=env) as server:
        token = subprocess.check_output(
            [*THREADFOLD, "token", "bench", "--create"], env=env, text=True
        ).strip()
        local = Replay(DjangoSaver(User.objects.create_user("bench")), our_bytes, every, with_tools)
        remote = Replay(RemoteSaver(server.url, token), int, every, with_tools)
        theirs = Replay(*peer(postgres), every, with_tools)
        for number, messages in enumerate(conversations):
            config = {"configurable": {"thread_id": f"conversation-{number}"}}
            for replay in (local, remote, theirs):
                for turn in turns(messages):
                    replay.play(turn, config)
                replay.check(messages, config)
        label = f"50 conversations of {len(every) // 50} messages"
        yield at_least(f"{label}: size", size, local.size, theirs.size, 3)
        pack_all()
        yield at_least(f"{label}: size, packed", size, local.size, theirs.size, 10)
        yield at_most(f"{label}: `DjangoSaver`", duration, local.seconds, theirs.seconds, 1.8)
        yield at_most(f"{label}: `RemoteSaver`", duration, remote.seconds, theirs.seconds, 3)
        client = server.client(token)
        [page] = medians(lambda: client.get("workflows/1/messages/").raise_for_status(), rounds=201)
        yield Row(f"`messages/` of a conversation of {len(conversations[0])}", duration(page))
