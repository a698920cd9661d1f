"""The state at a checkpoint as it is shown: with `DeltaChannel`s, and without control channels."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from django.utils.functional import cached_property

from checkpoints.encoding.json import plain_item
from checkpoints.inspector.derived import WRITES, OwnReducer, Reducer, as_in_snapshot, is_unreduced
from checkpoints.inspector.differences import Difference, appended, differences, only_appends
from checkpoints.internals.names import is_control
from checkpoints.models import CheckpointHeader
from checkpoints.store.ancestry import parents_first
from checkpoints.store.fold import members
from checkpoints.store.reader import Reader
from threadfold.edits import WHOLE, Edit, apply
from threadfold.records import Write
from threadfold.values import Item, State, Value, content_of, is_snapshot
from workflows.models import Workflow

_HEAVIEST_LISTED = 256 * 1024  # bytes of a `DeltaChannel`'s snapshot; see `Transition.listed_differences`

# An app that hosts graphs adds a function here. It finds the reducer of a channel in a workflow's namespace.
reducer_finders: list[Callable[[Workflow, str, str], OwnReducer | None]] = []


def delta_writes(
    reader: Reader, headers: Sequence[CheckpointHeader], channels: Collection[str] | None = None
) -> dict[int, dict[Write, int]]:
    """By header id, what its step wrote to its `DeltaChannel`s: each write in order, with its row's id.

    They are pending writes of the parent. A channel that the header holds a snapshot of has none.
    """
    wanted = {h.pk: [c for c in h.delta_channels() if channels is None or c in channels] for h in headers}
    parents = [
        CheckpointHeader(pk=header.parent_id, lineage=header.lineage, thread_ts=header.parent_ts or "")
        for header in headers
        if header.parent_id and wanted[header.pk]
    ]
    pending = reader.writes(parents, sorted({channel for each in wanted.values() for channel in each}))
    return {
        header.pk: {
            write: row_id
            for write, row_id in pending.get(header.parent_id or 0, {}).items()
            if write.channel in wanted[header.pk]
        }
        for header in headers
    }


class LazyState:
    """Reads a channel only when it is asked for, since a long list costs as many rows as it has items."""

    def __init__(self, reader: Reader, header: CheckpointHeader) -> None:
        self.header = header
        self.from_blobs = reader.source(header) == "blobs"
        self.known: dict[str, Value | None] = {}
        self.snapshots: dict[str, Value | None] = {}  # the last one of each derived channel that is known
        self.reducers: dict[str, Reducer] = {}
        self._reader = reader
        if not self.from_blobs:
            self.known.update(reader.values(header))
        self.stored = members(header) if self.from_blobs else list(self.known)
        self.derived = [channel for channel in header.delta_channels() if channel not in self.stored]

    @cached_property
    def channels(self) -> list[str]:
        return [channel for channel in (*self.derived, *self.stored) if not is_control(channel)]

    def value(self, channel: str) -> Value | None:
        return self.values([channel]).get(channel)

    def values(self, channels: Collection[str]) -> State:
        """Those of `channels` that have a value."""
        unread = [channel for channel in channels if channel not in self.known]
        if stored := [channel for channel in unread if channel in self.stored]:
            self.known.update(self._reader.values(self.header, stored))
        if derived := [channel for channel in unread if channel in self.derived]:
            history = self._reader.history(self.header, derived)
            for channel in derived:
                self.snapshots[channel] = snapshot = history.seeds.get(channel)
                self.known[channel] = self.reducer(channel).apply(snapshot, _items(history.writes, channel))
        return {channel: value for channel in channels if (value := self.known.get(channel)) is not None}

    def reducer(self, channel: str) -> Reducer:
        if channel not in self.reducers:
            workflow, namespace = self._reader.workflow, self.header.checkpoint_ns
            found = (find(workflow, namespace, channel) for find in reducer_finders)
            self.reducers[channel] = Reducer(channel, next(filter(None, found), None))
        return self.reducers[channel]

    def weight(self, channel: str) -> int:
        """Roughly the bytes that `value` would still have to read."""
        source = self.header.contents.sources.get(channel)
        return source.weight if source and channel not in self.known else 0


class Transition:
    """From a checkpoint's parent to the checkpoint, given its own blobs and the parent's pending writes.

    What is known of `before` is carried over to `after`, so a run of transitions reads each channel once.
    """

    def __init__(
        self, before: LazyState | None, after: LazyState, edits: dict[str, Edit], writes: Iterable[Write]
    ) -> None:
        self.before, self.after = before, after
        self._edits, self._writes = edits, list(writes)
        if before:
            after.reducers = before.reducers
            for channel in before.known:
                self._carry_over(before, channel)

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys([*self.after.channels, *(self.before.channels if self.before else ())]))

    def listed_differences(self, channel: str) -> Iterator[Difference]:
        """`differences` for a list of steps, which must not cost more as a `DeltaChannel` grows.

        Once its snapshot is heavy, written messages are assumed to be new, and the list is not read. Their
        positions then count from its end.
        """
        before, after = self.before, self.after
        if before and before.weight(channel) > _HEAVIEST_LISTED:
            is_snapshot_step = channel in before.derived and after.header.metadata_value("source") == "loop"
            if channel in after.derived or is_snapshot_step:
                added = after.reducer(channel).additions(_items(self._writes, channel))
                if added:
                    places = enumerate(added, -len(added))
                    return (Difference((channel, place), "added", None, data) for place, data in places)
        return self.differences(channel)

    def differences(self, channel: str) -> Iterator[Difference]:
        before, after = self.before, self.after
        if before is None:
            return differences((channel,), None, after.value(channel))
        if self._is_untouched(before, channel):
            return iter(())
        if (
            self._in_both_as_blobs(before, channel)
            and (edit := self._edits.get(channel))
            and only_appends(edit)
        ):
            return appended((channel,), edit)
        old = before.value(channel)
        self._carry_over(before, channel)
        new = after.value(channel)
        if (is_unreduced(old) or is_unreduced(new)) and (written := _items(self._writes, channel)):
            return (Difference((channel, WRITES), "added", None, plain_item(item)) for item in written)
        if new is not None and (is_snapshot(new) or channel in after.derived):
            if old is None and content_of(new) in ([], {}):
                return iter(())  # a `DeltaChannel` starts out empty
            if old is not None and is_snapshot(new):
                old = as_in_snapshot(old, new)
        return differences((channel,), old, new)

    def _is_untouched(self, before: LazyState, channel: str) -> bool:
        if channel in self.after.derived:
            return not _items(self._writes, channel)
        return self._in_both_as_blobs(before, channel) and (
            before.header.contents.sources[channel] == self.after.header.contents.sources[channel]
        )

    def _in_both_as_blobs(self, before: LazyState, channel: str) -> bool:
        return all(state.from_blobs and channel in state.stored for state in (before, self.after))

    def _carry_over(self, before: LazyState, channel: str) -> None:
        after, old = self.after, before.known.get(channel)
        if channel in after.known:
            return
        # A snapshot's blob changes the snapshot before it, and not the value that was derived since.
        base = before.snapshots.get(channel) if channel in before.derived else old
        edit = self._edits.get(channel)
        if channel in after.derived:
            after.snapshots[channel] = base
            after.known[channel] = after.reducer(channel).apply(old, _items(self._writes, channel))
        elif self._is_untouched(before, channel):
            after.known[channel] = old
        elif edit and channel in after.stored and (edit[0] == WHOLE or (before.from_blobs and base)):
            with suppress(ValueError):  # reading it will say what is wrong
                after.known[channel] = apply(base, edit)


def derived_values(
    reader: Reader, headers: Sequence[CheckpointHeader], channels: Collection[str] | None = None
) -> dict[int, State]:
    """By header id, the values of the `DeltaChannel`s that are between snapshots, where there are any."""
    deriving = parents_first([header for header in headers if header.delta_channels()])
    writes = delta_writes(reader, deriving)
    states: dict[int | None, LazyState] = {}
    found = {}
    for header in deriving:
        state = states[header.pk] = LazyState(reader, header)
        if before := states.get(header.parent_id):
            Transition(before, state, {}, writes[header.pk])  # spares reading the history again
        if values := state.values([c for c in state.derived if channels is None or c in channels]):
            found[header.pk] = values
    return found


def _items(writes: Iterable[Write], channel: str) -> list[Item]:
    return [write.item for write in writes if write.channel == channel]
