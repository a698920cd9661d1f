"""Finding the way between checkpoints: across forks, into a subgraph, and back to its caller."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from django.db.models import QuerySet

from checkpoints.execution.nesting import find_subgraphs
from checkpoints.execution.tasks import Task, tasks_from
from checkpoints.internals.names import node_names
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader
from workflows.limits import storable

_DEEPEST = 25  # subgraphs inside subgraphs


class Failure(NamedTuple):
    """A task that raised, and the checkpoint that it started from."""

    header: CheckpointHeader
    task: Task


def children(reader: Reader, parents: Sequence[CheckpointHeader]) -> dict[int, list[str]]:
    """By header id, the `thread_ts` of the children of checkpoints of one lineage, oldest first."""
    found: dict[int, list[str]] = {parent.pk: [] for parent in parents}
    if parents:
        later = _later(reader, min(parents, key=lambda parent: parent.thread_ts)).filter(parent__in=found)
        for parent_id, thread_ts in later.values_list("parent", "thread_ts"):
            found[parent_id].append(thread_ts)
    return found


def newest_descendant(reader: Reader, header: CheckpointHeader) -> CheckpointHeader:
    """Where the branch through a checkpoint has got to."""
    family, newest = {header.pk}, header.pk
    for pk, parent_id in _later(reader, header).values_list("pk", "parent"):
        if parent_id in family:
            family.add(newest := pk)
    return header if newest == header.pk else reader.headers.get(pk=newest)


class Branch(NamedTuple):
    number: int
    end: str  # the `thread_ts` of its last checkpoint


def branches(reader: Reader, lineage: int) -> dict[str, Branch]:
    """By `thread_ts`, the newest branch through each checkpoint. They are numbered as they began."""
    links = list(
        reader.headers.filter(lineage=lineage).order_by("thread_ts").values_list("pk", "parent", "thread_ts")
    )
    numbers: dict[int, int] = {}  # of the ends so far
    for pk, parent_id, _ in links:
        count = len(numbers)
        numbers[pk] = numbers.pop(parent_id, count + 1)
    newest: dict[int, Branch] = {}
    for pk, parent_id, thread_ts in reversed(links):
        branch = newest.setdefault(pk, Branch(numbers.get(pk, 0), thread_ts))
        if parent_id not in newest or branch.end > newest[parent_id].end:
            newest[parent_id] = branch
    return {thread_ts: newest[pk] for pk, _, thread_ts in links}


def _later(reader: Reader, header: CheckpointHeader) -> QuerySet[CheckpointHeader]:
    """No index leads from a parent to its children, but they are newer, and there is one on that."""
    return reader.headers.filter(lineage=header.lineage, thread_ts__gt=header.thread_ts).order_by("thread_ts")


def subgraph_head(
    reader: Reader, checkpoint_ns: str, made: CheckpointHeader | None = None
) -> CheckpointHeader | None:
    """A subgraph's newest checkpoint. Calls can share a namespace, so give the step that the call `made`."""
    headers = reader.headers.filter(lineage=lineage_of(checkpoint_ns)).order_by("-thread_ts")
    return (made and headers.filter(thread_ts__lt=made.thread_ts).first()) or headers.first()


def subgraph_name(header: CheckpointHeader) -> str:
    """The name of the agent that wrote a nested checkpoint, or else of the node that ran it."""
    agent = header.metadata_value("lc_agent_name")
    return agent if agent and isinstance(agent, str) else "".join(node_names(header.checkpoint_ns)[-1:])


def caller(reader: Reader, header: CheckpointHeader) -> CheckpointHeader | None:
    """The checkpoint from which the task started that ran this one's subgraph."""
    parents = header.metadata_value("parents")
    if not (header.checkpoint_ns and parents and isinstance(parents, dict)):
        return None
    outer = [name for name in parents if len(node_names(name)) < len(node_names(header.checkpoint_ns))]
    nearest = max(outer, key=len, default="")
    return reader.find(storable(str(parents.get(nearest))), storable(nearest))


def callers(reader: Reader, header: CheckpointHeader) -> list[CheckpointHeader]:
    """Each `caller` up to the top level, outermost first."""
    found: list[CheckpointHeader] = []
    while len(found) < _DEEPEST and (outer := caller(reader, header)):
        found.insert(0, header := outer)
    return found


def failure(reader: Reader, header: CheckpointHeader) -> list[Failure]:
    """The task that failed from a checkpoint, then the one that failed in its subgraph, and so on."""
    return list(islice(_failures(reader, header), _DEEPEST))


def _failures(reader: Reader, header: CheckpointHeader) -> Iterator[Failure]:
    failed = (task for task in tasks_from(reader, header) if task.error and not task.finished)
    if task := next(failed, None):
        find_subgraphs(reader, [(header, task)])
        yield Failure(header, task)
        if task.subgraphs and (inner := subgraph_head(reader, task.subgraphs[-1])):
            yield from _failures(reader, inner)
