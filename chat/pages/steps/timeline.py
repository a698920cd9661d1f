"""The list of steps, newest first, with subgraphs in place."""

from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import Any

from chat.messages.message import preview
from chat.pages.steps.addresses import address, address_at
from chat.pages.steps.parts import message_channel
from chat.pages.steps.summaries import duration, glimpse, title
from checkpoints.execution.tasks import Task
from checkpoints.inspector import lineages, steps
from checkpoints.inspector.differences import Path
from checkpoints.inspector.drawing.folds import summary
from checkpoints.inspector.steps import Step
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader
from workflows.models import Workflow

_STEPS_PER_PAGE = 50
_STEPS_PER_SUBGRAPH = 25
_MOST_OPEN = 12  # subgraphs in place; any further one opens as a page of its own
_GLIMPSES = 3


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
class Row:
    """A step, or a task that started from one and has an error, an interrupt or no outcome yet."""

    id: str
    title: str
    address: str
    selected: bool = False
    number: int | None = None
    state: str = ""  # of a task; see `Timeline._state`
    duration: str = ""
    glimpses: list[str] = field(default_factory=list)
    subgraphs: list[Subgraph] = field(default_factory=list)
    forks: list[str] = field(default_factory=list)  # the addresses of the branches beside it


class Timeline:
    def __init__(self, reader: Reader, query: dict[str, Any], selected: CheckpointHeader) -> None:
        self._reader, self._query, self._selected = reader, {**query, "skip": None}, selected
        self._opened = 0

    def page(self, start: CheckpointHeader) -> steps.Page:
        return steps.page(self._reader, start, _STEPS_PER_PAGE, under=part_asked(self._query), most=_GLIMPSES)

    def lane(self, page: steps.Page, head: CheckpointHeader) -> Lane:
        older = page.rest and self._address(
            start=page.rest.thread_ts, at=page.rest.thread_ts, ns=head.checkpoint_ns
        )
        return Lane(self._rows(page.steps, head), older or "")

    def _rows(self, found: list[Step], head: CheckpointHeader, *, returned: bool = False) -> list[Row]:
        """`returned` is for a subgraph whose caller has finished, so that nothing in it can go on."""
        children = lineages.children(self._reader, [step.parent for step in found if step.parent])
        rows, following = [], None
        for step in found:
            is_end_of_run = following is None or following.source == "input"
            for task in step.next_tasks:
                is_due = step.header == head and not task.finished
                if task.error or task.interrupts or is_due or (task.subgraphs and is_end_of_run):
                    shown_above = following is not None and task in following.made_by
                    state = self._state(task, is_due, returned)
                    rows.append(self._task_row(step, task, state, is_due, with_subgraphs=not shown_above))
            rows.append(self._step_row(step, children.get(step.header.parent_id or 0, [])))
            following = step
        return rows

    def _step_row(self, step: Step, siblings: list[str]) -> Row:
        header = step.header
        in_turns = [each for row in zip_longest(*step.changes.values()) for each in row if each]
        return Row(
            id=f"step-{header.pk}",
            title=title(step),
            address=address_at(header, **self._query),
            selected=header == self._selected,
            number=step.number,
            duration=duration(step.duration),
            glimpses=[glimpse(each) for each in in_turns[:_GLIMPSES]],
            subgraphs=[self._subgraph(name, header, False) for name in step.subgraphs],
            forks=[
                address(header.workflow_id, within=header.checkpoint_ns, head=other)
                for other in siblings
                if other != header.thread_ts
            ],
        )

    def _task_row(self, step: Step, task: Task, state: str, is_due: bool, *, with_subgraphs: bool) -> Row:
        asked = [summary(each["value"]) for each in task.interrupts]
        told = [task.error] if task.error and state != "waiting" else asked
        return Row(
            id=f"task-{step.header.pk}-{step.next_tasks.index(task)}",
            title=task.label,
            address=address_at(step.header, **self._query),
            state=state,
            glimpses=[preview(each, 200) for each in told],
            subgraphs=[self._subgraph(name, None, is_due) for name in task.subgraphs if with_subgraphs],
        )

    def _state(self, task: Task, is_due: bool, returned: bool) -> str:
        """A task keeps its old error and interrupts, so only the workflow's status tells which came last."""
        status, goes_on = self._reader.workflow.status, is_due and not returned
        if goes_on and status == Workflow.Status.RUNNING:
            return "running"
        if goes_on and task.interrupts and (status == Workflow.Status.INPUT_REQUIRED or not task.error):
            return "waiting"
        if task.error:
            return "recovered" if task.finished else "failed"
        if task.interrupts:
            return "paused"
        if is_due:
            return "exited" if returned else "unfinished"  # as `Command(graph=Command.PARENT)` exits
        return "ran"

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
            found, rest = steps.page(self._reader, head, _STEPS_PER_SUBGRAPH, most=_GLIMPSES)
            older = address_at(rest, within=namespace, start=rest.thread_ts) if rest else ""
            rows = self._rows(found, head, returned=made is not None)
            shown.lane, shown.version = Lane(rows, older), head.thread_ts
            shown.messages = address_at(head, "step_messages") if message_channel(head) else ""
        return shown

    def _address(self, **changes: Any) -> str:
        return address(self._reader.workflow.pk, **{**self._query, **changes})


def part_asked(query: dict[str, Any]) -> Path:
    """The channel, or the key in it, whose history is shown."""
    return tuple(takewhile(bool, [query["channel"], query["key"]]))
