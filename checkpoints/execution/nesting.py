"""The subgraphs that a task ran, and the tasks inside them.

An interrupt is stored with the task that called `interrupt()` and with each task around it. Only the
first holds the answers: a list, in the order in which it asked.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.utils.functional import cached_property
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.constants import START

from checkpoints.encoding.json import plain_item
from checkpoints.execution.tasks import Task, tasks_from
from checkpoints.internals.names import interrupt_id, namespace_below, node_names
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader
from threadfold.records import Write
from workflows.db.batches import batches
from workflows.limits import storable


@dataclass
class StoredTask:
    """A task, with the checkpoint that it started from."""

    reader: Reader
    header: CheckpointHeader
    task: Task

    @property
    def namespace(self) -> str:
        return _namespace_of(self.header, self.task)

    @cached_property
    def resumes(self) -> list[Any]:
        """The answers that it has taken."""
        for write in self.task.writes:
            if write.channel == RESUME:
                taken = plain_item(write.item)
                return taken if isinstance(taken, list) else [taken]
        return []

    def interrupt_id(self, position: int) -> str:
        return interrupt_id(self.namespace, position)

    @cached_property
    def subgraphs(self) -> list[list[CheckpointHeader]]:
        """The checkpoints of each graph that it ran, oldest first."""
        find_subgraphs(self.reader, [(self.header, self.task)])
        calls = []
        for namespace in self.task.subgraphs:
            headers = self.reader.headers.filter(lineage=lineage_of(namespace)).order_by("thread_ts")
            # A subgraph with `checkpointer=True` keeps all of its calls in one lineage.
            calls.append([each for each in headers if self.task.id in namespace or self._called(each)])
        return [headers for headers in calls if headers]

    def _called(self, nested: CheckpointHeader) -> bool:
        return callers_of(nested).get(self.header.checkpoint_ns) == self.header.thread_ts

    @property
    def has_begun(self) -> bool:
        """Whether anything of it is stored. `subgraphs` lacks those that a function with `@task` ran."""
        inside = self.reader.headers.filter(checkpoint_ns__startswith=storable(self.namespace))
        return bool(self.task.writes or self.subgraphs) or inside.exists()

    def last_inner_tasks(self) -> list["StoredTask"]:
        """The tasks of the step at which each of its subgraphs stopped."""
        return [each for headers in self.subgraphs for each in stored_tasks(self.reader, headers[-1])]

    def inner_tasks(self) -> Iterator["StoredTask"]:
        """The tasks of all steps of its subgraphs, oldest first, without those that only pass on input."""
        for headers in self.subgraphs:
            for batch in batches(headers, 50):
                writes = self.reader.writes(batch)
                tasks = (each for one in batch for each in stored_tasks(self.reader, one, writes[one.pk]))
                yield from (each for each in tasks if each.task.node != START)

    def finished_work(self) -> Iterator[Task]:
        """The task itself if it has finished, and otherwise the finished tasks inside it."""
        if self.task.finished:
            yield self.task
        else:
            for inner in self.inner_tasks():
                yield from inner.finished_work()

    def interrupted_paths(self) -> Iterator[list["StoredTask"]]:
        """The way from this task down to each one that was interrupted, innermost first."""
        for headers in self.subgraphs:
            interrupts = self.reader.writes(headers, [INTERRUPT])
            for header in (each for each in headers if interrupts[each.pk]):
                for inner in stored_tasks(self.reader, header):
                    if inner.task.interrupts:
                        yield from ([self, *path] for path in inner.interrupted_paths())
        yield [self]


class InterruptSource(NamedTuple):
    path: list[StoredTask]  # from the top level down to the task that asked
    position: int  # how many answers that task had when it asked

    @property
    def has_answer(self) -> bool:
        return self.position < len(self.path[-1].resumes)


def callers_of(header: CheckpointHeader) -> dict[str, Any]:
    """By namespace: the checkpoint whose step was running in each graph around this one."""
    parents = header.metadata_value("parents")
    return parents if isinstance(parents, dict) else {}


def is_next_step(parent: CheckpointHeader, child: CheckpointHeader) -> bool:
    """Whether just one step led to the child. An edit of the state and `durability="exit"` do otherwise."""
    step = parent.metadata_value("step")
    follows = isinstance(step, int) and child.metadata_value("step") == step + 1
    return follows and child.metadata_value("source") == "loop"


def stored_tasks(
    reader: Reader, header: CheckpointHeader, writes: Iterable[Write] | None = None
) -> list[StoredTask]:
    """The tasks that start from a checkpoint. Pass its `writes` if you have read them already."""
    return [StoredTask(reader, header, task) for task in tasks_from(reader, header, writes)]


def interrupt_sources(tasks: Iterable[StoredTask]) -> dict[str, InterruptSource]:
    """By interrupt id: the source of every interrupt that these tasks, or tasks inside them, have raised."""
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


def find_subgraphs(reader: Reader, started: Sequence[tuple[CheckpointHeader, Task]]) -> None:
    """Fill in each task's `subgraphs`, by looking up the namespaces that LangGraph would give them.

    The first is `node:task id`, and further calls by the same task add `|1`, `|2` and so on.
    A subgraph with `checkpointer=True` has one namespace for all its calls, with no ids in it.
    """
    own = [(task, _namespace_of(header, task)) for header, task in started]
    candidates = [*own, *((task, "|".join(node_names(name))) for task, name in own if task.node)]
    calls = 0
    while candidates:
        stored: set[int] = set()
        for batch in batches(list({lineage_of(storable(name)) for _, name in candidates}), 500):
            stored.update(
                reader.headers.filter(lineage__in=batch).values_list("lineage", flat=True).distinct()
            )
        for task, name in candidates:
            if name and lineage_of(storable(name)) in stored:
                task.subgraphs.append(name)
        calls += 1
        candidates = [(task, f"{name}|{calls}") for task, name in own if len(task.subgraphs) >= calls]


def _namespace_of(header: CheckpointHeader, task: Task) -> str:
    return namespace_below(header.checkpoint_ns, f"{task.node}:{task.id}")
