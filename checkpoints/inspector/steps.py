"""The one model of a step, which the API, the pages and the admin all render.

A step is a checkpoint, seen from its parent: the nodes that made it, and what they changed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from checkpoints.encoding.json import date_in
from checkpoints.execution.nesting import find_subgraphs
from checkpoints.execution.tasks import NOT_OUTPUT, Task, checkpoint_field, errors_of, tasks_from
from checkpoints.inspector.differences import Difference, Path
from checkpoints.inspector.states import LazyState, Transition
from checkpoints.internals.names import NO_WRITES, is_control
from checkpoints.models import CheckpointHeader
from checkpoints.store.ancestry import links_above
from checkpoints.store.reader import Reader
from threadfold.records import Write
from threadfold.values import Item
from workflows.db.batches import batches

_BUMPS = "__snapshot_bumps__"
_NOT_NODES = {"__input__", "__interrupt__", _BUMPS}  # LangGraph's own keys in `versions_seen`
_BATCH = 100
MOST_SEARCHED = 2000  # steps that one page looks through for the changes of a channel


@dataclass
class Step:
    header: CheckpointHeader
    parent: CheckpointHeader | None
    nodes: list[str]  # whose writes made this state
    made_by: list[Task]  # their tasks
    next_tasks: list[Task]  # those that start from this state
    changes: dict[str, list[Difference]]  # by channel, up to the number that was asked for

    @property
    def number(self) -> int | None:
        number = self.header.metadata_value("step")
        return number if isinstance(number, int) else None

    @property
    def source(self) -> str | None:
        """LangGraph's `input`, `loop`, `update` or `fork`."""
        source = self.header.metadata_value("source")
        return source if isinstance(source, str) else None

    @property
    def created_at(self) -> datetime | None:
        return date_in(self.header.contents.fields.get("ts"))

    @property
    def duration(self) -> timedelta | None:
        """Since the parent, if nodes ran in between. It includes any wait for an answer."""
        start, end = self.parent and date_in(self.parent.contents.fields.get("ts")), self.created_at
        return (
            end - start if start and end and start <= end and self.source == "loop" and self.nodes else None
        )

    @property
    def makers(self) -> str:
        """`nodes` in words, with the tools that they ran, and a count for one that ran several times."""
        sent = [task for task in self.made_by if task.send is not None]
        others = [node for node in self.nodes if all(task.node != node for task in sent)]
        return counted([*others, *(task.label for task in sent)])

    @property
    def writers(self) -> dict[str, list[str]]:
        """By channel, the nodes that wrote to it, even if that left its value as it was."""
        found = {channel: self.tasks_writing(channel) for task in self.made_by for channel in output_of(task)}
        return {channel: list(dict.fromkeys(task.node for task in tasks)) for channel, tasks in found.items()}

    def tasks_writing(self, channel: str) -> list[Task]:
        return [task for task in self.made_by if task.node and channel in output_of(task)]

    @property
    def errors(self) -> list[dict[str, str]]:
        return errors_of(self.next_tasks)

    @property
    def interrupts(self) -> list[dict[str, Any]]:
        return [{**each, "node": task.node} for task in self.next_tasks for each in task.interrupts]

    @property
    def subgraphs(self) -> list[str]:
        return _namespaces(self.made_by)

    @property
    def next_subgraphs(self) -> list[str]:
        return _namespaces(self.next_tasks)


def counted(labels: Iterable[str]) -> str:
    return ", ".join(label if n == 1 else f"{label} × {n}" for label, n in Counter(labels).items())


def in_order(tasks: Iterable[Task]) -> list[Task]:
    """Nodes by name and then `Send`s as they were sent, whichever finished first."""
    return sorted(tasks, key=lambda task: (-1 if task.send is None else task.send, task.node))


def output_of(task: Task) -> dict[str, list[Item]]:
    """By channel, what a task wrote to the state."""
    output: dict[str, list[Item]] = {}
    for write in task.writes:
        if write.channel not in (*NOT_OUTPUT, NO_WRITES) and not is_control(write.channel):
            output.setdefault(write.channel, []).append(write.item)
    return output


class Page(NamedTuple):
    steps: list[Step]  # newest first
    rest: CheckpointHeader | None  # the head of the next page


def page(reader: Reader, head: CheckpointHeader, size: int, *, under: Path = (), most: int = 1) -> Page:
    """The newest steps on the path to `head`, with `most` differences for each channel.

    `under` keeps those that changed one channel, or one part of it. Such a page ends early once it
    has looked through `MOST_SEARCHED` steps.
    """
    found: list[Step] = []
    rest: CheckpointHeader | None = head
    wanted = size + bool(under)  # one more match tells that there is a next page
    window, searched = wanted, 0
    while rest and len(found) < wanted and searched < MOST_SEARCHED:
        start = _last_write(reader, rest, str(under[0])) if under else rest
        above = [link.pk for link in islice(links_above(start), window)]
        headers = reader.headers.in_bulk(above)
        path = [start, *(headers[pk] for pk in above)]
        steps = read_steps(reader, path[:window][::-1], under=under, most=most)
        found += reversed([step for step in steps if step.changes or not under])
        rest = path[window] if len(path) > window else None
        searched += window
        window = min(max(window * 2, _BATCH), MOST_SEARCHED - searched)
    return Page(found[:size], found[size].header if len(found) > size else rest)


def read_steps(
    reader: Reader, headers: Sequence[CheckpointHeader], *, under: Path = (), most: int | None = 1
) -> list[Step]:
    """The steps at any checkpoints. It is cheapest when each follows its parent."""
    return _with_subgraphs(reader, [step for step, _ in _walk(reader, headers, under, most)])


def read_step(reader: Reader, header: CheckpointHeader) -> tuple[Step, Transition]:
    """One step with all its differences, and the states before and after it."""
    [(step, transition)] = _walk(reader, [header], (), None)
    return _with_subgraphs(reader, [step])[0], transition


def _walk(
    reader: Reader, headers: Sequence[CheckpointHeader], under: Path, most: int | None
) -> Iterator[tuple[Step, Transition]]:
    state: LazyState | None = None
    tasks: list[Task] = []
    for batch in batches(headers, _BATCH):
        known = {header.pk: header for header in batch}
        known |= reader.headers.in_bulk({each.parent_id for each in batch if each.parent_id} - known.keys())
        edits, writes = reader.edits(batch), reader.writes(list(known.values()))
        for header in batch:
            parent = known.get(header.parent_id or 0)
            if parent is None and header.parent_id:
                raise header.broken(f"its parent {header.parent_ts} is missing")
            led_here: Iterable[Write] = writes[parent.pk] if parent else ()
            if parent is None:
                state, tasks = None, []
            elif state is None or state.header != parent:
                state, tasks = LazyState(reader, parent), tasks_from(reader, parent, led_here)
            transition = Transition(state, LazyState(reader, header), edits[header.pk], led_here)
            nodes, made_by = _makers(header, parent, tasks)
            state, tasks = transition.after, tasks_from(reader, header, writes[header.pk])
            yield Step(header, parent, nodes, made_by, tasks, _changes(transition, under, most)), transition


def _changes(transition: Transition, under: Path, most: int | None) -> dict[str, list[Difference]]:
    """Empty if the part `under` did not change."""
    changes = {}
    differences = transition.differences if most is None else transition.listed_differences
    if under:
        channel = str(under[0])
        found = differences(channel) if channel in transition.channels else iter(())
        inside = (each for each in found if each.path[: len(under)] == under[: len(each.path)])
        if not (kept := list(islice(inside, most))):
            return {}
        changes[channel] = kept
    for channel in transition.channels:
        if channel not in changes and (kept := list(islice(differences(channel), most))):
            changes[channel] = kept
    return changes


def _makers(
    header: CheckpointHeader, parent: CheckpointHeader | None, tasks: list[Task]
) -> tuple[list[str], list[Task]]:
    """The nodes that made a checkpoint, and their tasks among those that started from its parent.

    Several children can share a parent, so its tasks alone do not tell. `versions_seen` names the
    nodes that an edge started. Those that a `Send` started leave no mark there.
    """
    source = header.metadata_value("source")
    if source == "input":  # it discards the tasks before it, though it marks them as seen
        return [], []
    seen, seen_before = _versions_seen(header), _versions_seen(parent) if parent else {}
    started = [node for node in seen if seen[node].items() - seen_before.get(node, {}).items()]
    if not checkpoint_field(header, "versions_seen", dict):  # the writer keeps no such record
        made_by = [task for task in tasks if task.finished]
    elif source == "loop":
        started = [node for node in seen if node in started or node not in seen_before]
        ran = [task for task in tasks if task.node in started or task.send is not None or task.is_handler]
        made_by = [task for task in ran if not task.handled]
    else:  # a fork or an edit, which takes over at most the tasks that had finished
        made_by = [task for task in tasks if task.node in started and task.finished]
    # With `durability="exit"` a checkpoint stands for many rounds of tasks, and only the first is known.
    later = [node for node in started if all(task.node != node for task in tasks)]
    return list(dict.fromkeys([*(task.node for task in made_by if task.node), *later])), made_by


def _versions_seen(header: CheckpointHeader) -> dict[str, dict[str, str]]:
    """By node, the versions of the channels that started it.

    The snapshot of a `DeltaChannel` adds entries to nodes that did not run. Those are left out.
    """
    stored = checkpoint_field(header, "versions_seen", dict)
    seen = {node: versions for node, versions in stored.items() if isinstance(versions, dict)}
    bumps = seen.get(_BUMPS, {})
    return {
        node: {
            channel: str(version)
            for channel, version in versions.items()
            if bumps.get(f"{node}|{channel}") != version
        }
        for node, versions in seen.items()
        if node not in _NOT_NODES
    }


def _with_subgraphs(reader: Reader, steps: list[Step]) -> list[Step]:
    started = {id(task): (step.header, task) for step in steps for task in step.next_tasks}
    started |= {id(task): (step.parent, task) for step in steps if step.parent for task in step.made_by}
    find_subgraphs(reader, list(started.values()))
    return steps


def _namespaces(tasks: list[Task]) -> list[str]:
    return list(dict.fromkeys(name for task in tasks for name in task.subgraphs))


def _last_write(reader: Reader, header: CheckpointHeader, channel: str) -> CheckpointHeader:
    """Passes over the steps since a channel's newest blob, if its version shows that none wrote it."""
    source = header.contents.sources.get(channel)
    version = checkpoint_field(header, "channel_versions", dict).get(channel)
    if source and version and channel in (header.channel_keys or ()) and reader.source(header) == "blobs":
        for writer in reader.headers.filter(pk=source.header_id):
            if checkpoint_field(writer, "channel_versions", dict).get(channel) == version:
                return writer
    return header
