"""The list of steps, newest first, with subgraphs in place."""

from dataclasses import dataclass, field
from functools import cache, partial
from itertools import takewhile, zip_longest
from typing import Any

from chat.messages.message import preview
from chat.models import Tip
from chat.models.runs import pending_step
from chat.pages.steps.addresses import address, address_at
from chat.pages.steps.parts import message_channel
from chat.pages.steps.standing import status_word, task_marks
from chat.pages.steps.summaries import MOST_GLIMPSES, duration, glimpse, only_starts, task_glimpses, title
from checkpoints.execution.step import PendingStep
from checkpoints.execution.tasks import Task
from checkpoints.inspector import lineages, steps
from checkpoints.inspector.differences import Path
from checkpoints.inspector.steps import Step
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader

_STEPS_PER_PAGE = 50
_STEPS_PER_SUBGRAPH = 25
_MOST_OPEN = 12  # subgraphs in place; any further one opens as a page of its own
_MOST_STATUSES = 30  # of other branches, since each takes several queries


@dataclass
class Lane:
    """A page of the steps of one lineage."""

    rows: list["Row"]
    older: str  # the address of the steps before these


@dataclass
class Subgraph:
    id: str
    name: str
    toggle: str  # the address that opens or shuts it
    lane: Lane | None = None
    messages: str = ""  # the address of its own messages
    version: str = ""


@dataclass
class Side:
    """One of the branches at a fork."""

    number: int
    address: str  # empty for the one that is shown
    status: str = ""
    status_word: str = ""


@dataclass
class Row:
    """A step, or a task that started from one and has halted, or whose step has not ended."""

    id: str
    title: str
    address: str
    selected: bool = False
    number: int | None = None
    state: str = ""  # of a task; see `task_marks`
    duration: str = ""
    glimpses: list[str] = field(default_factory=list)
    subgraphs: list[Subgraph] = field(default_factory=list)
    sides: list[Side] = field(default_factory=list)  # if it is one side of a fork


class Timeline:
    """`under_way` is the top-level step at which the listed branch stands, unless that is history."""

    def __init__(
        self, reader: Reader, query: dict[str, Any], selected: CheckpointHeader, under_way: PendingStep | None
    ) -> None:
        self._reader, self._query, self._selected = reader, {**query, "skip": None}, selected
        self._under_way = under_way
        self._branches = cache(partial(lineages.branches, reader))
        self._opened = self._statuses = 0

    def lane(self, page: steps.Page, head: CheckpointHeader) -> Lane:
        older = page.rest and self._address(
            start=page.rest.thread_ts, at=page.rest.thread_ts, ns=head.checkpoint_ns
        )
        channel = self._query["channel"] or ""
        return Lane(self._rows(page.steps, head, bool(self._under_way), channel=channel), older or "")

    def _rows(
        self,
        found: list[Step],
        head: CheckpointHeader,
        goes_on: bool,
        *,
        returned: bool = False,
        channel: str = "",
    ) -> list[Row]:
        """The steps that only start a run share the row of the step that has its input."""
        children = lineages.children(self._reader, [step.parent for step in found if step.parent])
        own = [
            self._step_row(step, head, children.get(step.header.parent_id or 0, []), channel)
            for step in found
        ]
        rows = []
        for n, (step, row) in enumerate(zip(found, own, strict=True)):
            is_head = step.header == head
            marks = task_marks(
                step.next_tasks,
                self._under_way if is_head and goes_on else None,
                returned=is_head and returned,
            )
            rows += self._task_rows(step, found[n - 1] if n else None, marks, is_head)
            sharer = n + 1 if step.nodes else n - 1
            if (
                only_starts(step)
                and 0 <= sharer < len(found)
                and self._can_share(found[sharer], own[sharer], row)
            ):
                own[sharer].selected |= row.selected
                own[sharer].sides += row.sides
            else:
                rows.append(row)
        return rows

    def _can_share(self, step: Step, its_row: Row, other: Row) -> bool:
        return title(step) in ("Message", "Input", "State edited") and not (its_row.sides and other.sides)

    def _step_row(self, step: Step, head: CheckpointHeader, siblings: list[str], channel: str) -> Row:
        header = step.header
        changes = [step.changes[channel]] if channel else step.changes.values()
        in_turns = [each for row in zip_longest(*changes) for each in row if each]
        return Row(
            id=f"step-{header.pk}",
            title=title(step, channel),
            address=address_at(header, **self._query),
            selected=header == self._selected,
            number=step.number,
            duration=duration(step.duration),
            glimpses=[glimpse(each) for each in in_turns[:MOST_GLIMPSES]],
            subgraphs=[self._subgraph(name, header, False) for name in step.subgraphs],
            sides=[
                self._side(head, None if ts == header.thread_ts else ts) for ts in siblings if siblings[1:]
            ],
        )

    def _side(self, head: CheckpointHeader, through: str | None) -> Side:
        """The newest branch through a checkpoint, or else the one that ends at `head`."""
        namespace, branch = head.checkpoint_ns, self._branches(head.lineage)[through or head.thread_ts]
        side = Side(
            branch.number, address(head.workflow_id, within=namespace, head=through) if through else ""
        )
        if not namespace and self._statuses < _MOST_STATUSES:
            self._statuses += 1
            step = pending_step(self._reader, self._reader.get(branch.end))
            tip = Tip.objects.filter(pk=step.header.pk).first()
            status = step.progress(question_is_open=bool(tip and tip.asking)).status
            side.status, side.status_word = status, status_word(step, status)
        return side

    def _task_rows(
        self, step: Step, following: Step | None, marks: dict[str, str], is_head: bool
    ) -> list[Row]:
        """Every task of a step that has not ended, and of any other step those that halted."""
        was_left = following is not None and following.source != "loop"
        is_half_done = len({task.finished for task in step.next_tasks}) > 1
        has_no_end = is_head or (was_left and is_half_done)
        rows = []
        for number, task in enumerate(steps.in_order(step.next_tasks)):
            if (
                has_no_end
                or task.error
                or task.interrupts
                or (task.subgraphs and (was_left or not following))
            ):
                row = self._task_row(step, number, task, marks[task.id])
                if following is None or task not in following.made_by:
                    is_open = is_head and not task.finished
                    row.subgraphs = [self._subgraph(name, None, is_open) for name in task.subgraphs]
                rows.append(row)
        return rows

    def _task_row(self, step: Step, number: int, task: Task, mark: str) -> Row:
        error = [preview(task.error, 200)] if task.error and mark in ("failed", "recovered") else []
        return Row(
            id=f"task-{step.header.pk}-{number}",
            title=task.label,
            address=address_at(step.header, **self._query),
            state=mark,
            glimpses=[*task_glimpses(task), *error] if mark != "recovered" else error,
        )

    def _subgraph(self, namespace: str, made: CheckpointHeader | None, open_at_first: bool) -> Subgraph:
        opened, shut = (set(self._query[name] or ()) - {namespace} for name in ("open", "shut"))
        is_open = namespace not in (self._query["shut"] or ()) and (
            open_at_first or namespace in (self._query["open"] or ())
        )
        (shut if is_open else opened).add(namespace)
        head = lineages.subgraph_head(self._reader, namespace, made)
        assert head  # its namespace was found by its checkpoints
        name = lineages.subgraph_name(head)
        shown = Subgraph(f"subgraph-{made and made.pk}-{lineage_of(namespace)}", name, "")
        alone = {"within": namespace, "start": head.thread_ts}
        if is_open and self._opened >= _MOST_OPEN:
            shown.toggle = address_at(head, **alone)
            return shown
        shown.toggle = self._address(open=sorted(opened), shut=sorted(shut))
        if is_open:
            self._opened += 1
            found, rest = steps.page(self._reader, head, _STEPS_PER_SUBGRAPH, most=MOST_GLIMPSES)
            older = address_at(rest, within=namespace, start=rest.thread_ts) if rest else ""
            rows = self._rows(found, head, open_at_first, returned=made is not None)
            shown.lane, shown.version = Lane(rows, older), head.thread_ts
            shown.messages = address_at(head, "step_messages") if message_channel(head) else ""
        return shown

    def _address(self, **changes: Any) -> str:
        return address(self._reader.workflow.pk, **{**self._query, **changes})


def page_from(reader: Reader, start: CheckpointHeader, query: dict[str, Any]) -> steps.Page:
    return steps.page(reader, start, _STEPS_PER_PAGE, under=part_asked(query), most=MOST_GLIMPSES)


def part_asked(query: dict[str, Any]) -> Path:
    """The channel, or the key in it, whose history is shown."""
    return tuple(takewhile(bool, [query["channel"], query["key"]]))
