"""The time of replays, beside another commit, and the first read of a packed workflow."""

import json
import os
import statistics
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from django.contrib.auth.models import User
from langchain_core.runnables import RunnableConfig

from benchmarks.figures import Row, at_most, duration, seconds
from benchmarks.replay import conversation, short_conversations
from checkpoints.packing.packing import pack
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from tests.support.recorded import turns
from threadfold.cache import cache
from workflows.models import Workflow

_ROOT = Path(__file__).parent.parent
# The label, the agent in `tests.support.recorded`, and whether it plays the long conversation.
_REPLAYS = (
    ("50 short conversations", "with_tools", False),
    ("1,000 messages", "flat", True),
    ("1,000 messages, `deepagents`", "deep", True),
)


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    path = arguments.transcripts and arguments.transcripts.resolve()
    long, short = [conversation(path, 1000)], short_conversations(path)[:50]
    with ExitStack() as stack:
        players = [stack.enter_context(_player(_ROOT, os.environ["DATABASE_URL"], path))]
        if commit := arguments.beside:
            root = stack.enter_context(_checkout(commit))
            players.append(stack.enter_context(_player(root, postgres.create("other"), path)))
        for label, build, is_long in _REPLAYS:
            times = dict.fromkeys(players, 0.0)
            for number, messages in enumerate(long if is_long else short):
                for turn in range(len(turns(messages))):
                    for play in reversed(players) if turn % 2 else players:
                        times[play] += play([build, is_long, number, turn])
            ours, *others = times.values()
            for other in others:
                yield at_most(f"{label}: the replay, against commit {commit}", duration, ours, other, 0.9)
    yield _first_read("A short conversation", [f"with_tools-{number}" for number in range(len(short))], 3)
    yield _first_read("1,000 messages", ["flat-0"] * 7, 10)


@contextmanager
def _checkout(commit: str) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        files = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
        subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
        yield Path(folder)


@contextmanager
def _player(root: Path, url: str, transcripts: Path | None) -> Iterator[Callable[[list], float]]:
    command = [sys.executable, "-P", str(_ROOT / "benchmarks/player.py"), str(transcripts or "")]
    env = {**os.environ, "DATABASE_URL": url, "PYTHONPATH": f"{root}{os.pathsep}{root / 'client'}"}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def play(request: list) -> float:
            assert child.stdin
            assert child.stdout
            print(json.dumps(request), file=child.stdin, flush=True)
            return float(child.stdout.readline() or sys.exit(f"The replay with the code in {root} failed."))

        yield play


def _first_read(label: str, thread_ids: list[str], target: float) -> Row:
    saver, added, plain = DjangoSaver(User.objects.get()), [], []

    def read(thread_id: str) -> float:
        config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        cache.clear()
        return seconds(lambda: saver.get_tuple(config))

    for thread_id in thread_ids:
        pack(Workflow.objects.get(thread_id=thread_id).pk, Workflow.objects.all())
        first = read(thread_id)
        plain.append(statistics.median(read(thread_id) for _ in range(5)))
        added.append(first - plain[-1])
    measure = f"{label}: time added to the first read by unpacking, against the read"
    return at_most(measure, duration, statistics.median(added), statistics.median(plain), target)
