"""What the template drawing/step.html shows of one step: its tasks, its differences and its state."""

from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

from django.template.defaultfilters import filesizeformat

from checkpoints.encoding.json import plain
from checkpoints.execution.tasks import Task
from checkpoints.inspector.derived import is_unreduced
from checkpoints.inspector.drawing import folds
from checkpoints.inspector.drawing.changes import Change, change
from checkpoints.inspector.drawing.values import Address, locator, task_values
from checkpoints.inspector.states import LazyState
from checkpoints.inspector.steps import Step, counted, in_order, read_step
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader

_DIFFERENCES_PER_PAGE = 30
_HEAVIEST_READ = 8192  # a channel that weighs more is read when its fold is opened


class Links(NamedTuple):
    """The addresses that differ between the Steps view and the admin."""

    value: Address
    differences: Callable[[int], str]  # this page again, past a number of differences
    history: Callable[[str], str] | None = None  # of a channel


class Channel(NamedTuple):
    fold: folds.Fold
    is_derived: bool
    is_unreduced: bool
    history: str


class TaskBox(NamedTuple):
    task: Task
    values: list[folds.Fold]  # its argument, its result, and what it asked


class Drawing(NamedTuple):
    step: Step
    made_by: list[TaskBox]  # empty if one node made it from the state before
    next_tasks: list[TaskBox]  # empty unless one of them halted, or a `Send` has no result yet
    changes: list[Change]
    first_changes: str  # two addresses, if there are differences before or after `changes`
    more_changes: str
    changes_left: int
    state: list[Channel]
    download: str


def draw(reader: Reader, header: CheckpointHeader, links: Links, skip: int = 0) -> Drawing:
    step, transition = read_step(reader, header)
    differences, end = list(chain(*step.changes.values())), skip + _DIFFERENCES_PER_PAGE
    shown = islice(enumerate(differences, 1), skip, end)
    several = len(step.made_by) > 1
    writers = {c: counted(task.label for task in step.tasks_writing(c)) for c in step.changes if several}
    halted = any(t.error or t.interrupts or (t.send is not None and not t.finished) for t in step.next_tasks)
    return Drawing(
        step,
        made_by=_boxes([task for task in step.made_by if several or task.send is not None], links),
        next_tasks=_boxes(step.next_tasks if halted else [], links),
        changes=[change(links.value, n, each, writers.get(str(each.path[0]), "")) for n, each in shown],
        first_changes=links.differences(0) if skip else "",
        more_changes=links.differences(end) if len(differences) > end else "",
        changes_left=len(differences) - end,
        state=[_channel(transition.after, name, links) for name in sorted(transition.after.channels)],
        download=locator(links.value)([], download=1),
    )


def _boxes(tasks: list[Task], links: Links) -> list[TaskBox]:
    boxes = []
    for task in in_order(tasks):
        locate = locator(links.value, task=task.id)
        values = [folds.fold(name, data, [name], locate) for name, data in task_values(task).items()]
        boxes.append(TaskBox(task, values))
    return boxes


def _channel(state: LazyState, name: str, links: Links) -> Channel:
    locate, value = locator(links.value), None
    if (weight := state.weight(name)) > _HEAVIEST_READ:
        fold = folds.unread(name, f"about {filesizeformat(weight)}", [name], locate)
    else:
        value = state.value(name)
        fold = folds.fold(name, None if value is None else plain(value), [name], locate)
    return Channel(
        fold, name in state.derived, is_unreduced(value), links.history(name) if links.history else ""
    )
