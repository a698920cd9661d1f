"""The one reader. The membership filter, the flags and the legacy fallback are here and nowhere else."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from django.db.models import QuerySet
from django.utils.functional import cached_property

from checkpoints.encoding.fields import pack_id, unpack_id
from checkpoints.encoding.pending import WriteData, writes_in
from checkpoints.models import CheckpointHeader, LegacyCheckpoint, lineage_of, unreadable
from checkpoints.packing.unpacking import unpack, unpack_by_id
from checkpoints.store import queries
from checkpoints.store.ancestry import Link, links_above, parents_first
from checkpoints.store.chunks.reading import Payloads
from checkpoints.store.fold import SUPERSEDED, fold, members
from threadfold.cache import cache
from threadfold.edits import APPEND, Edit, apply, new_items, only_appends
from threadfold.errors import BrokenChain, NotFound
from threadfold.records import History, Write
from threadfold.values import Item, State, Value, content_of, size_of
from workflows.db import statements
from workflows.db.batches import batches
from workflows.flags import Flag, is_on
from workflows.models import Workflow

_BATCH = 200


class _Blob(NamedTuple):
    header_id: int
    previous_id: int | None
    action: int
    channel: str
    data: bytes


class Step(NamedTuple):
    """A checkpoint on a walk. The states share items, so nobody may change them."""

    header: CheckpointHeader
    before: State | None  # the parent's state, if the walk came by it
    state: State
    superseded: State  # appends that were posted beside a compaction
    error: BrokenChain | None = None
    appended: State | None = None  # see `in_place` in `Reader.walk`


class Reader:
    """Reads one workflow for one consumer, named by its read flag. With no flag, it prefers blobs.

    It unpacks a packed workflow. Use it with the workflow's lock held, or through `consistent_read`.
    """

    def __init__(self, workflow: Workflow, flag: Flag | None = Flag.READ_API) -> None:
        unpack(workflow)
        self.workflow = workflow
        self._flag = flag
        self._payloads = Payloads(workflow.pk)

    @property
    def headers(self) -> QuerySet[CheckpointHeader]:
        return self.workflow.headers.all()

    def find(self, thread_ts: str | None = None, checkpoint_ns: str = "") -> CheckpointHeader | None:
        """The checkpoint with this id, or else the lineage's newest."""
        place = {
            "workflow_id": self.workflow.pk,
            "lineage": lineage_of(checkpoint_ns),
            "thread_ts": thread_ts,
        }
        rows = statements.named(queries.header(bool(thread_ts)), place)
        if not rows and statements.query(queries.IS_PACKED, [self.workflow.pk]):  # since its row was read
            unpack_by_id(self.workflow.pk)
            return self.find(thread_ts, checkpoint_ns)
        return self._header(rows[0]) if rows else None

    def by_id(self, ids: Collection[int]) -> dict[int, CheckpointHeader]:
        """The headers that exist among these row ids. Their bodies and memberships load on first use."""
        rows = statements.named_among(queries.BARE_HEADERS, [], list(ids))
        return {row["id"]: self._header(row) for row in rows if row["workflow_id"] == self.workflow.pk}

    def _header(self, row: statements.Row) -> CheckpointHeader:
        header = statements.instance(CheckpointHeader, row)
        header.workflow = self.workflow
        return header

    def get(self, thread_ts: str, checkpoint_ns: str = "") -> CheckpointHeader:
        header = self.find(thread_ts, checkpoint_ns)
        if header is None:
            raise NotFound(f"This workflow has no checkpoint {thread_ts}.")
        return header

    def head(self, thread_ts: str | None = None) -> CheckpointHeader | None:
        """The top-level checkpoint that was asked for, or else the newest, if there is any."""
        return self.get(thread_ts) if thread_ts else self.find()

    def source(self, header: CheckpointHeader) -> Literal["blobs", "legacy"]:
        return "legacy" if header.has_legacy and (not header.has_blobs or self._prefers_legacy) else "blobs"

    @cached_property
    def _prefers_legacy(self) -> bool:
        if self._flag is None:
            return False
        if not all(is_on(flag, self.workflow.owner_id) for flag in (Flag.READ_INCREMENTAL, self._flag)):
            return True
        newest = self.find()
        return newest is not None and newest.channel_keys is None

    def values(self, header: CheckpointHeader, channels: Collection[str] | None = None) -> State:
        """The state at a checkpoint, or the part of it that is among `channels`."""
        if channels is not None and not channels:
            return {}
        if self.source(header) == "legacy":
            return {c: value for c, value in self.legacy(header).items() if channels is None or c in channels}
        wanted = [channel for channel in members(header) if channels is None or channel in channels]
        return fold(header, wanted, self._payloads)

    def value(self, header: CheckpointHeader, channel: str) -> Value | None:
        return self.values(header, [channel]).get(channel)

    def legacy(self, header: CheckpointHeader) -> State:
        for data in LegacyCheckpoint.objects.filter(pk=header.pk).values_list("data", flat=True):
            return header.decode(data, "its legacy row")
        raise header.broken("its legacy row is missing")

    def writes(
        self, headers: Sequence[CheckpointHeader], channels: Sequence[str] = ()
    ) -> dict[int, dict[Write, int]]:
        """By header id: the pending writes in the order in which they apply, each with its row's id."""
        found = {}
        for lineage in {header.lineage for header in headers}:
            ids = {header.thread_ts: header.pk for header in headers if header.lineage == lineage}
            writes = self._writes(lineage, list(ids), channels)
            found.update({pk: writes.get(thread_ts, {}) for thread_ts, pk in ids.items()})
        return found

    def _writes(self, lineage: int, names: list[str], channels: Sequence[str]) -> dict[str, dict[Write, int]]:
        """`writes`, by `thread_ts`, for those of the checkpoints that have any."""
        by_key = {pack_id(thread_ts): thread_ts for thread_ts in names}
        params = [self.workflow.pk, lineage, *channels]
        rows = sorted(statements.query_among(queries.writes(len(channels)), params, list(by_key)))
        self._payloads.prefetch(data for *_, data in rows)
        found: dict[str, dict[tuple[str, int], tuple[Write, int]]] = defaultdict(dict)
        for pk, key, task_id, idx, channel, data in rows:
            try:
                writes = writes_in(unpack_id(task_id), idx, channel, self._payloads.unpacked(data))
            except ValueError as error:
                raise unreadable(by_key[key], f"a pending write is damaged ({error})") from None
            own = found[by_key[key]]
            for write in writes:
                if write.idx < 0 or (write.task_id, write.idx) not in own:
                    own[write.task_id, write.idx] = (write, pk)
        return {thread_ts: dict(sorted(writes.values())) for thread_ts, writes in found.items()}

    def written(self, readers: Mapping[int, CheckpointHeader]) -> dict[int, Item]:
        """The items of pending writes, by row id. An error names the header that is given for its row."""
        found = statements.query_among(queries.WRITES_BY_ID, [], list(readers))
        rows = {pk: data for pk, workflow_id, data in found if workflow_id == self.workflow.pk}
        for pk in readers.keys() - rows.keys():
            raise readers[pk].broken("a pending write that holds its messages is missing")
        self._payloads.prefetch(rows.values())
        return {
            pk: WriteData(*readers[pk].decode(data, "a pending write", self._payloads.unpacked)).item
            for pk, data in rows.items()
        }

    def ancestors(self, header: CheckpointHeader) -> Iterator[CheckpointHeader]:
        """The parent, its parent and so on, fetched as they are needed."""
        for links in batches(links_above(header), _BATCH):
            found = self.headers.in_bulk([link.pk for link in links])
            for link in links:
                if link.pk not in found:  # it has been removed this moment
                    raise header.broken(f"its ancestor {link.thread_ts} is missing")
                yield found[link.pk]

    def history(self, header: CheckpointHeader, channels: Sequence[str]) -> History:
        """For each `DeltaChannel`, its last snapshot above `header` and the writes since."""
        seeds: State = {}
        path: list[str] = []  # the ancestors' ids, nearest first
        lengths: dict[str, int] = {}  # of the path from each channel's snapshot on
        wanted, keys_in = set(channels), lru_cache(json.loads)
        for link in links_above(header):
            path.append(link.thread_ts)
            if link.channel_keys is None or not wanted.isdisjoint(keys_in(link.channel_keys)):
                found = self._snapshots(header, link, wanted)
                seeds.update(found)
                lengths.update(dict.fromkeys(found, len(path)))
                wanted -= found.keys()
                if not wanted:
                    break
        lengths.update(dict.fromkeys(wanted, len(path)))
        since: dict[str, list[Write]] = defaultdict(list)
        for length in set(lengths.values()):
            alike = [channel for channel in lengths if lengths[channel] == length]
            for thread_ts, writes in self._writes(header.lineage, path[:length], alike).items():
                since[thread_ts] += [write for write in writes if write.channel in alike]
        return History(seeds, [write for at in reversed(path) if at in since for write in sorted(since[at])])

    def _snapshots(self, header: CheckpointHeader, ancestor: Link, channels: set[str]) -> State:
        """Many runs in a row start from the same snapshot, so the last one that was folded is kept."""
        key = ("snapshots", self.workflow.generation, header.lineage, frozenset(channels))
        place, values = cache.get(key) or (None, {})
        if place != ancestor or header.has_legacy:  # the flags may ask for the legacy row
            values = self.values(self.get(ancestor.thread_ts, header.checkpoint_ns), channels)
            cache.keep(key, (ancestor, values), size_of(values, 48))
        return values

    def edits(self, headers: Sequence[CheckpointHeader]) -> dict[int, dict[str, Edit]]:
        """By header id: what its own blobs do to each channel."""
        blobs = self._blobs([header.pk for header in headers if self.source(header) == "blobs"])
        return {
            header.pk: {
                blob.channel: self._edit(header, blob)
                for blob in blobs.get(header.pk, ())
                if blob.action != SUPERSEDED
            }
            for header in headers
        }

    def _blobs(self, header_ids: list[int], channel: str | None = None) -> dict[int, list[_Blob]]:
        found: dict[int, list[_Blob]] = {pk: [] for pk in header_ids}
        for blob in map(_Blob._make, statements.query_among(queries.BLOBS, [self.workflow.pk], header_ids)):
            if channel in (None, blob.channel):
                found[blob.header_id].append(blob)
        self._payloads.prefetch(blob.data for blobs in found.values() for blob in blobs)
        return found

    def _edit(self, header: CheckpointHeader, blob: _Blob) -> Edit:
        return header.decode(blob.data, f"its blob of {blob.channel!r}", self._payloads.unpacked)

    def items(
        self, channel: str, places: Collection[tuple[CheckpointHeader, int]]
    ) -> dict[tuple[int, int], Item]:
        """Items of a list channel, by header id and position, reading only the blobs that added them.

        A negative position `~n` is item `n` of a superseded append.
        """
        found = {}
        headers = {header.pk: header for header, _ in places}
        for pk, blobs in self._blobs(list(headers), channel).items():
            for blob in blobs:
                if blob.action == SUPERSEDED or self.source(headers[pk]) == "blobs":
                    for position, item in new_items(self._edit(headers[pk], blob)).items():
                        found[pk, ~position if blob.action == SUPERSEDED else position] = item
        missing: dict[int, list[int]] = {}
        for header, position in places:
            if (header.pk, position) not in found:
                missing.setdefault(header.pk, []).append(position)
        for pk, positions in missing.items():
            whole = content_of(self.value(headers[pk], channel) or [])
            if self.source(headers[pk]) == "legacy" and (
                not isinstance(whole, list) or max(positions) >= len(whole)
            ):
                # The writer sent both forms, and they disagree. The positions are those of the blobs.
                whole = content_of(Reader(self.workflow, None).value(headers[pk], channel) or [])
            if not isinstance(whole, list) or not 0 <= min(positions) <= max(positions) < len(whole):
                raise headers[pk].broken(f"an item of {channel!r} is missing")
            found.update({(pk, position): whole[position] for position in positions})
        return found

    def walk(
        self, headers: Iterable[CheckpointHeader], *, strict: bool = True, in_place: bool = False
    ) -> Iterator[Step]:
        """The state at each of `headers`, parents first. A step costs its change, not its state.

        Unless `strict`, a checkpoint that cannot be read gives a step with an `error`.
        `in_place` is for one path. A list that only grew is then extended without being copied, so `before`
        has the new items too, and `appended` says which they are.
        """
        ordered = parents_first(list(headers))
        children = Counter(header.parent_id for header in ordered)
        states: dict[int | None, tuple[CheckpointHeader, State]] = {}
        for batch in batches(ordered, _BATCH // 4):
            blobs = self._blobs([header.pk for header in batch])
            for header in batch:
                children[header.parent_id] -= 1
                take = states.get if children[header.parent_id] else states.pop
                parent, before = take(header.parent_id, (None, None))
                try:
                    step = self._step(header, parent, before, blobs[header.pk], in_place)
                except BrokenChain as error:
                    if strict:
                        raise
                    step = Step(header, before, {}, {}, error)
                if children[header.pk] and not step.error:
                    states[header.pk] = (header, step.state)
                yield step

    def _step(
        self,
        header: CheckpointHeader,
        parent: CheckpointHeader | None,
        before: State | None,
        blobs: list[_Blob],
        in_place: bool,
    ) -> Step:
        """Apply the header's own blobs to its parent's state where that is enough, and fold the rest."""
        superseded = {b.channel: self._edit(header, b)[1] for b in blobs if b.action == SUPERSEDED}
        if self.source(header) == "legacy":
            return Step(header, before, self.legacy(header), superseded)
        own = {blob.channel: blob for blob in blobs if blob.action != SUPERSEDED}
        earlier = parent.contents.sources if parent and self.source(parent) == "blobs" else {}
        state: State = {}
        appended: State = {}
        for channel in (channels := members(header)):
            base = before.get(channel) if before and channel in earlier else None
            base_id = None if base is None else earlier[channel].header_id
            if blob := own.get(channel):
                if blob.previous_id in (None, base_id):
                    with suppress(ValueError):  # the fold below says what is wrong
                        edit = self._payloads.unpacked(blob.data)
                        added = _appended(edit) if in_place and channel not in superseded else None
                        state[channel] = apply(base, edit, in_place=added is not None)
                        if added is not None:
                            appended[channel] = added
            elif base is not None and header.contents.sources[channel].header_id == base_id:
                state[channel] = base
        state.update(fold(header, [channel for channel in channels if channel not in state], self._payloads))
        return Step(header, before, {c: state[c] for c in channels}, superseded, appended=appended)


def _appended(edit: Edit) -> Value | None:
    """What an edit appends to a list, or to the lists in a dict. `None` if it does anything else."""
    if edit[0] == APPEND:
        return list(edit[2])
    if only_appends(edit) and not edit[2]:
        return {key: inner[2] for key, inner in edit[1].items()}
    return None
