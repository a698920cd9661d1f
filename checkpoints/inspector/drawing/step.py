"""What the template drawing/step.html shows of one step: its tasks, its differences and its state."""

from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

from django.template.defaultfilters import filesizeformat

from checkpoints.encoding.json import plain
from checkpoints.inspector.derived import is_unreduced
from checkpoints.inspector.drawing import folds
from checkpoints.inspector.drawing.changes import Change, change
from checkpoints.inspector.drawing.values import Address, locator
from checkpoints.inspector.states import LazyState
from checkpoints.inspector.steps import Step, read_step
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


class Drawing(NamedTuple):
    step: Step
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
    return Drawing(
        step,
        changes=[change(links.value, number, difference) for number, difference in shown],
        first_changes=links.differences(0) if skip else "",
        more_changes=links.differences(end) if len(differences) > end else "",
        changes_left=len(differences) - end,
        state=[_channel(transition.after, name, links) for name in sorted(transition.after.channels)],
        download=locator(links.value)([], download=1),
    )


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
