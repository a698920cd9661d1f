"""The one reader. The membership filter, the flags and the legacy fallback are here and nowhere else."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from django.db.models import QuerySet

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id, unpack_id
from checkpoints.errors import BrokenChain, NotFound
from checkpoints.models import CheckpointBlob, CheckpointHeader, LegacyCheckpoint, lineage_of
from checkpoints.store import queries
from checkpoints.store.fold import fold, members
from threadfold.edits import apply, new_items
from threadfold.records import History, Write
from threadfold.values import NONE, Item, State, Value, content_of
from workflows.db import connections, statements
from workflows.db.batches import batches
from workflows.db.statements import marks
from workflows.flags import Flag, is_on
from workflows.models import Workflow

_SUPERSEDED = CheckpointBlob.Action.SUPERSEDED_APPEND
_BATCH = 200


class Step(NamedTuple):
    """A checkpoint on a walk. The states share items, so nobody may change them."""

    header: CheckpointHeader
    before: State | None  # the parent's state, if the walk came by it
    state: State
    superseded: State  # appends that were posted beside a compaction
    error: BrokenChain | None = None


class Reader:
    """Reads one workflow for one consumer, named by its read flag. With no flag, it prefers blobs."""

    def __init__(self, workflow: Workflow, flag: Flag | None = Flag.READ_API) -> None:
        self.workflow = workflow
        self._flag = flag

    @property
    def headers(self) -> QuerySet[CheckpointHeader]:
        return self.workflow.headers.all()

    def find(self, thread_ts: str | None = None, checkpoint_ns: str = "") -> CheckpointHeader | None:
        """The checkpoint with this id, or else the lineage's newest."""
        wanted = [thread_ts] if thread_ts else []
        sql = queries.FIND_HEADER.format(only="AND thread_ts = %s" * len(wanted))
        for *columns, keys, body in statements.query(
            sql, [self.workflow.pk, lineage_of(checkpoint_ns), *wanted]
        ):
            header = CheckpointHeader.from_db(
                self.workflow._state.db, (), [*columns, keys and json.loads(keys), body]
            )
            header.workflow, header.has_blobs, header.has_legacy = self.workflow, *map(bool, columns[6:8])
            return header
        return None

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
        return fold(
            header, [channel for channel in members(header) if channels is None or channel in channels]
        )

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
        found: dict[int, dict[tuple[str, int], tuple[Write, int]]] = {header.pk: {} for header in headers}
        for batch in batches(headers, _BATCH):
            owners = {(header.lineage, pack_id(header.thread_ts)): header for header in batch}
            lineages, ids = (list(set(each)) for each in zip(*owners, strict=True))
            only = f"AND channel IN ({marks(channels)})" if channels else ""
            sql = queries.FIND_WRITES.format(lineages=marks(lineages), ids=marks(ids), channels=only)
            rows = statements.query(sql, [self.workflow.pk, *lineages, *ids, *channels])
            for pk, lineage, thread_ts, task_id, idx, channel, data in rows:
                if header := owners.get((lineage, bytes(thread_ts))):
                    item, task_path, triggers = header.decode(data, "a pending write")
                    for each in [(idx, channel, item), *((*trigger, NONE) for trigger in triggers)]:
                        write = Write(task_path, unpack_id(task_id), *each)
                        found[header.pk].setdefault((write.task_id, write.idx), (write, pk))
        return {header_id: dict(sorted(writes.values())) for header_id, writes in found.items()}

    def written(self, readers: Mapping[int, CheckpointHeader]) -> dict[int, Item]:
        """The items of pending writes, by row id. An error names the header that is given for its row."""
        rows = self.workflow.writes.in_bulk(readers)
        for pk in readers.keys() - rows.keys():
            raise readers[pk].broken("a pending write that holds its messages is missing")
        return {pk: readers[pk].decode(row.data, "a pending write")[0] for pk, row in rows.items()}

    def ancestors(self, header: CheckpointHeader) -> Iterator[CheckpointHeader]:
        """The parent, its parent and so on, fetched as they are needed."""
        seen = {header.pk}
        sql = queries.ancestors(connections.current().vendor)
        while header.parent_id:
            ids = [row[0] for row in statements.query(sql, [header.parent_id, _BATCH])]
            found = CheckpointHeader.objects.in_bulk(ids)
            for pk in ids or [header.parent_id]:
                if pk not in found:
                    raise header.broken(f"its parent {header.parent_ts} is missing")
                if pk in seen or found[pk].thread_ts != header.parent_ts:
                    raise header.broken("the link to its parent is damaged, or makes it its own ancestor")
                seen.add(pk)
                header = found[pk]
                yield header

    def history(self, header: CheckpointHeader, channels: Sequence[str]) -> History:
        seeds: State = {}
        path: list[tuple[CheckpointHeader, set[str]]] = []
        for ancestor in self.ancestors(header):
            path.append((ancestor, wanted := set(channels) - seeds.keys()))
            if ancestor.channel_keys is None or wanted.intersection(ancestor.channel_keys):
                seeds.update(self.values(ancestor, wanted))
            if seeds.keys() == set(channels):
                break
        writes = self.writes([ancestor for ancestor, _ in path], channels)
        return History(
            seeds, [w for at, wanted in reversed(path) for w in writes[at.pk] if w.channel in wanted]
        )

    def items(
        self, channel: str, places: Collection[tuple[CheckpointHeader, int]]
    ) -> dict[tuple[int, int], Item]:
        """Items of a list channel, by header id and position, reading only the blobs that added them.

        A negative position `~n` is item `n` of a superseded append.
        """
        found = {}
        headers = {header.pk: header for header, _ in places}
        for batch in batches(headers, _BATCH):
            blobs = self.workflow.blobs.filter(header__in=batch, channel=channel)
            for pk, action, data in blobs.values_list("header", "action", "data"):
                if action == _SUPERSEDED or self.source(headers[pk]) == "blobs":
                    edit = headers[pk].decode(data, f"its blob of {channel!r}")
                    for position, item in new_items(edit).items():
                        found[pk, ~position if action == _SUPERSEDED else position] = item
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

    def walk(self, headers: Iterable[CheckpointHeader], *, strict: bool = True) -> Iterator[Step]:
        """The state at each of `headers`, parents first. A step costs its change, not its state.

        Unless `strict`, a checkpoint that cannot be read gives a step with an `error`.
        """
        ordered = parents_first(list(headers))
        children = Counter(header.parent_id for header in ordered)
        states: dict[int | None, tuple[CheckpointHeader, State]] = {}
        for batch in batches(ordered, _BATCH // 4):
            blobs: dict[int, list[CheckpointBlob]] = {header.pk: [] for header in batch}
            for blob in self.workflow.blobs.filter(header__in=list(blobs)):
                blobs[blob.header_id].append(blob)
            for header in batch:
                children[header.parent_id] -= 1
                take = states.get if children[header.parent_id] else states.pop
                parent, before = take(header.parent_id, (None, None))
                try:
                    step = self._step(header, parent, before, blobs[header.pk])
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
        blobs: list[CheckpointBlob],
    ) -> Step:
        superseded = {
            blob.channel: header.decode(blob.data, f"its blob of {blob.channel!r}")[1]
            for blob in blobs
            if blob.action == _SUPERSEDED
        }
        if self.source(header) == "legacy":
            return Step(header, before, self.legacy(header), superseded)
        own = {blob.channel: blob for blob in blobs if blob.action != _SUPERSEDED}
        earlier = parent.contents.sources if parent and self.source(parent) == "blobs" else {}
        state: State = {}
        for channel in (channels := members(header)):
            base = before.get(channel) if before and channel in earlier else None
            base_id = None if base is None else earlier[channel].header_id
            if blob := own.get(channel):
                if blob.previous_id in (None, base_id):
                    with suppress(ValueError):  # the fold below says what is wrong
                        state[channel] = apply(base, codec.decode(bytes(blob.data)))
            elif base is not None and header.contents.sources[channel].header_id == base_id:
                state[channel] = base
        state.update(fold(header, [channel for channel in channels if channel not in state]))
        return Step(header, before, {channel: state[channel] for channel in channels}, superseded)


def parents_first(headers: list[CheckpointHeader]) -> list[CheckpointHeader]:
    """The headers in the order in which they were written, but never a child before its parent."""
    left = {header.pk: header for header in headers}
    ordered: list[CheckpointHeader] = []
    for pk in sorted(left):
        path = []
        while header := left.pop(pk, None):
            path.append(header)
            pk = header.parent_id or 0
        ordered += reversed(path)
    return ordered
