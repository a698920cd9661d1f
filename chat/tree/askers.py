"""Finding the task that asked an interrupt, which may lie deep in subgraphs.

An interrupt is stored with the task that called `interrupt()` and with each task around it. Only the
first holds the answers: a list, in the order in which it asked.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import xxhash
from django.utils.functional import cached_property
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME

from checkpoints.encoding.json import plain_item
from checkpoints.inspector.tasks import Task, find_subgraphs, tasks_from
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader
from threadfold.records import Write
from workflows.limits import storable


@dataclass
class StoredTask:
    """A task, with the checkpoint that it started from and its pending writes."""

    reader: Reader
    header: CheckpointHeader
    task: Task
    writes: list[Write]
    is_latest: bool = True  # no later step of its graph has begun

    @property
    def namespace(self) -> str:
        return "|".join(filter(None, [self.header.checkpoint_ns, f"{self.task.node}:{self.task.id}"]))

    @cached_property
    def resumes(self) -> list[Any]:
        """The answers that it has taken."""
        for write in self.writes:
            if write.channel == RESUME:
                taken = plain_item(write.item)
                return taken if isinstance(taken, list) else [taken]
        return []

    def interrupt_id(self, position: int) -> str:
        """The id that LangGraph gives the question that this task asks after `position` answers."""
        name = f"{self.namespace}|{position}" if position else self.namespace
        return xxhash.xxh3_128_hexdigest(storable(name).encode())

    @cached_property
    def subgraphs(self) -> list[list[CheckpointHeader]]:
        """The checkpoints of each graph that it ran, oldest first."""
        find_subgraphs(self.reader, [(self.header, self.task)])
        calls = []
        for namespace in self.task.subgraphs:
            headers = self.reader.headers.filter(lineage=lineage_of(namespace)).order_by("thread_ts")
            calls.append([each for each in headers if self.task.id in namespace or self._started(each)])
        return [headers for headers in calls if headers]

    @property
    def has_begun(self) -> bool:
        """Whether anything of it is stored. `subgraphs` lacks those that a function with `@task` ran."""
        inside = self.reader.headers.filter(checkpoint_ns__startswith=storable(self.namespace))
        return bool(self.writes or self.subgraphs) or inside.exists()

    def _started(self, nested: CheckpointHeader) -> bool:
        """A subgraph with `checkpointer=True` keeps all of its calls in one lineage."""
        return was_called_from(nested, self.header.checkpoint_ns, self.header.thread_ts)

    def interrupted_paths(self) -> Iterator[list["StoredTask"]]:
        """The way from this task down to each one that was interrupted, innermost first."""
        for headers in self.subgraphs:
            interrupts = self.reader.writes(headers, [INTERRUPT])
            for header in (each for each in headers if interrupts[each.pk]):
                for inner in stored_tasks(self.reader, header):
                    inner.is_latest = header is headers[-1]
                    if inner.task.interrupts:
                        yield from ([self, *path] for path in inner.interrupted_paths())
        yield [self]


class InterruptSource(NamedTuple):
    path: list[StoredTask]  # from the top level down to the task that asked
    position: int  # how many answers that task had when it asked

    @property
    def has_answer(self) -> bool:
        return self.position < len(self.path[-1].resumes)


def was_called_from(nested: CheckpointHeader, namespace: str, thread_ts: str) -> bool:
    """Whether a subgraph's checkpoint was written during the step that starts from this outer one."""
    parents = nested.metadata_value("parents")
    return isinstance(parents, dict) and parents.get(namespace) == thread_ts


def stored_tasks(
    reader: Reader, header: CheckpointHeader, writes: Iterable[Write] | None = None
) -> list[StoredTask]:
    """The tasks that start from a checkpoint. Pass its `writes` if you have read them already."""
    writes = list(reader.writes([header])[header.pk] if writes is None else writes)
    return [
        StoredTask(reader, header, task, [write for write in writes if write.task_id == task.id])
        for task in tasks_from(reader, header, writes)
    ]


def find_askers(tasks: Iterable[StoredTask]) -> dict[str, InterruptSource]:
    """By interrupt id: the asker of every question that these tasks, or tasks inside them, have asked."""
    paths = [path for task in tasks if task.task.interrupts for path in task.interrupted_paths()]
    found = {
        path[-1].interrupt_id(position): InterruptSource(path, position)
        for path in paths
        for position in range(len(path[-1].resumes) + 1)
    }
    # The name of a function called with `@task` is not stored, so its ids cannot be worked out.
    for path in sorted(paths, key=lambda path: not path[-1].resumes):
        inner = path[-1]
        used_up = inner.resumes and (inner.task.finished or inner.task.error)
        for interrupt in inner.task.interrupts:
            found.setdefault(str(interrupt["id"]), InterruptSource(path, len(inner.resumes) - bool(used_up)))
    return found
