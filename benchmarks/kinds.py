"""One long conversation through each kind of agent, on Threadfold and on `PostgresSaver`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from django.contrib.auth.models import User

from benchmarks import chart
from benchmarks.figures import at_least, at_most, duration, size
from benchmarks.replay import Replay, conversation, empty_our_tables, our_bytes, pack_all, peer
from checkpoints.savers import DjangoSaver
from tests.support import recorded
from tests.support.postgres import Postgres

COLUMNS = ("Agent", "`PostgresSaver`", "Threadfold", "Packed", "Growth", "Time", "Targets")


class Kind(NamedTuple):
    name: str
    build: recorded.Build
    times_smaller: float
    times_smaller_packed: float = 250
    share_of_time: float = 0.9


KINDS = (
    Kind("A flat graph", recorded.flat, 40),
    Kind("`create_agent` with tools", recorded.with_tools, 38),
    Kind("`create_react_agent`", recorded.react, 40),
    Kind("A router, then a subgraph", recorded.routed, 40),
    Kind("No reducer", recorded.no_reducer, 40),
    Kind("The state sent to three nodes", recorded.fan_out, 40),
    Kind("A growing string and object", recorded.growing, 25),
    Kind("`deepagents`", recorded.deep, 3, 18, 1.2),
)


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[tuple[str, ...]]:
    user, messages = User.objects.create_user("bench"), conversation(arguments.transcripts, 1000)
    turns, sizes = recorded.turns(messages), {}
    for name, build, times_smaller, times_smaller_packed, share_of_time in KINDS:
        empty_our_tables()
        ours = Replay(DjangoSaver(user), our_bytes, messages, build)
        theirs = Replay(*peer(postgres), messages, build)
        for number, turn in enumerate(turns, 1):
            ours.play(turn)
            theirs.play(turn)
            if number == len(turns) // 2:
                at_half = ours.size
        unpacked, other = ours.size, theirs.size
        pack_all()
        packed = ours.size
        ours.check(messages)
        theirs.check(messages)
        sizes[name.replace("`", "")] = (packed, unpacked, other)
        smaller = at_least("Size", size, unpacked, other, times_smaller)
        smaller_packed = at_least("Packed size", size, packed, other, times_smaller_packed)
        growth = at_most("Growth", size, unpacked, at_half, 2.2)
        time = at_most("Time", duration, ours.seconds, theirs.seconds, share_of_time)
        missed = [row for row in (smaller, smaller_packed, growth, time) if "missed" in row.target]
        yield (
            name,
            size(other),
            *(f"{row.ours}, {row.result}" for row in (smaller, smaller_packed)),
            growth.result,
            f"{time.ours}, {time.result}",
            "; ".join(f"{row.measure} {row.target}" for row in missed) or "met",
        )
    chart.bars(sizes, arguments.charts / "kinds.svg")
