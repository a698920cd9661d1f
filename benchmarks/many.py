"""The savers' calls that look at all of an owner's workflows."""

import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from django.contrib.auth.models import User

from benchmarks.figures import Row, at_most, duration
from checkpoints.models import CheckpointHeader, HeaderContents
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from threadfold.values import repack
from workflows.db import statements
from workflows.models import Workflow

_COUNTS = (5_000, 50_000)


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    times: dict[str, list[float]] = {}
    for count in _COUNTS:
        user = User.objects.create_user(f"owner of {count}")
        _fill(user, count)
        saver = DjangoSaver(user)
        calls = {
            "`list(filter=)` that finds one": partial(_list, saver, {"run_id": "run-7"}, 1),
            "`list(filter=)` that finds a fiftieth": partial(_list, saver, {"team": 7}, count // 50),
            "`delete_for_runs`": partial(saver.delete_for_runs, ["run-7"]),
        }
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            times.setdefault(name, []).append(time.perf_counter() - started)
        _list(saver, {"run_id": "run-7"}, 0)
    for name, (few, many) in times.items():
        yield at_most(f"{_COUNTS[1]:,} workflows, against {_COUNTS[0]:,}: {name}", duration, many, few)


def _list(saver: DjangoSaver, wanted: dict[str, object], expected: int) -> None:
    assert len(list(saver.list(None, filter=wanted))) == expected


def _fill(user: User, count: int) -> None:
    """One checkpoint for each workflow, inserted directly, since a `put` for each would take minutes."""
    workflows = Workflow.objects.bulk_create(Workflow(owner=user, incremental=True) for _ in range(count))
    same = {"lineage": 0, "full_size": 0, "current_thread": 0, "has_blobs": True, "has_legacy": False}
    CheckpointHeader.objects.bulk_create(
        CheckpointHeader(
            workflow=workflow,
            thread_ts=f"{n:09}",
            channel_keys=[],
            body=HeaderContents({}, {"run_id": repack(f"run-{n}"), "team": repack(n % 50)}, {}).encoded(),
            **same,
        )
        for n, workflow in enumerate(workflows)
    )
    statements.query("ANALYZE")
