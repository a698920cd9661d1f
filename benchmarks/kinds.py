"""One long conversation through each kind of agent, on Threadfold and on `PostgresSaver`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from django.contrib.auth.models import User

from benchmarks import chart
from benchmarks.figures import Row, at_least, at_most, duration, size
from benchmarks.replay import Replay, conversation, empty_our_tables, our_bytes, peer
from checkpoints.savers import DjangoSaver
from tests.support import recorded
from tests.support.postgres import Postgres


class Kind(NamedTuple):
    name: str
    build: recorded.Build
    times_smaller: float
    share_of_time: float = 0.9


KINDS = (
    Kind("A flat graph", recorded.flat, 40),
    Kind("`create_agent` with tools", recorded.with_tools, 38),
    Kind("`create_react_agent`", recorded.react, 40),
    Kind("A router, then a subgraph", recorded.routed, 40),
    Kind("No reducer", recorded.no_reducer, 40),
    Kind("The state sent to three nodes", recorded.fan_out, 40),
    Kind("A growing string and object", recorded.growing, 25),
    Kind("`deepagents`", recorded.deep, 3, 1.2),
)


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    user, messages = User.objects.create_user("bench"), conversation(arguments.transcripts, 1000)
    turns, sizes = recorded.turns(messages), {}
    for name, build, times_smaller, share_of_time in KINDS:
        empty_our_tables()
        ours = Replay(DjangoSaver(user), our_bytes, messages, build)
        theirs = Replay(*peer(postgres), messages, build)
        for number, turn in enumerate(turns, 1):
            ours.play(turn)
            theirs.play(turn)
            if number == len(turns) // 2:
                at_half = ours.size
        ours.check(messages)
        theirs.check(messages)
        sizes[name.replace("`", "")] = (ours.size, theirs.size)
        yield at_least(f"{name}: size", size, ours.size, theirs.size, times_smaller)
        yield at_most(f"{name}: size, against half the turns", size, ours.size, at_half, 2.2)
        yield at_most(f"{name}: the replay", duration, ours.seconds, theirs.seconds, share_of_time)
    chart.bars(sizes, arguments.chart.with_name("kinds.svg"))
