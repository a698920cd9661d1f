"""The checkpoint that keeps the earlier messages, where one checkpoint brought them along with the target.

It takes the id of the one that goes, so the order of the branches stays. Its other channels are as they were
before that one, because nothing tells which of their changes came from which message.
"""

from collections.abc import Collection
from itertools import takewhile
from typing import Any

from chat.engine.saver import is_routing
from chat.erasing.messages import BranchDeletion
from chat.erasing.plan import DeletionPlan
from chat.tree.indexer import items_of
from chat.turns.fork import whole_record
from checkpoints.encoding.json import json_item
from checkpoints.models import CheckpointHeader
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import Content, write
from threadfold.records import Address, Write
from threadfold.values import State, as_snapshot, is_snapshot, repack, typed, unpack

_COUNTERS = "counters_since_delta_snapshot"


class TruncatedCheckpoint:
    """Make it before the rows are removed, and `store` it afterwards."""

    def __init__(self, deletion: BranchDeletion, plan: DeletionPlan) -> None:
        self._workflow, self._words = deletion.conversation.workflow, deletion.words
        reader, node = Reader(self._workflow, None), deletion.target.node
        self._holder = reader.get(deletion.target.thread_ts)
        ancestors = list(plan.ancestors(self._holder))
        self._parent = ancestors[0] if ancestors else None
        self._staying = next((each for each in ancestors if each.pk not in plan.headers), None)
        values = reader.values(self._parent) if self._parent else {}
        self._before = {channel: value for channel, value in values.items() if not is_routing(channel)}
        self._in_writes = set(self._parent.delta_channels() if self._parent else ())
        self._state: State = dict(self._before)
        self._superseded: State = {}
        self._writes: list[Write] = []
        if self._parent and node.write_id:
            self._keep_writes(reader.writes([self._parent])[self._parent.pk], node.write_id, node.position)
        else:
            self._keep_items(reader, node.position)

    def _keep_items(self, reader: Reader, position: int) -> None:
        channel, [step] = self._workflow.message_channel, reader.walk([self._holder])
        if position < 0:  # it is in an append that was posted beside a compaction
            items = items_of(self._before.get(channel)) + items_of(step.superseded[channel])[:~position]
        else:
            items = items_of(step.state[channel])[:position]
            self._superseded = {c: value for c, value in step.superseded.items() if c == channel}
        self._state[channel] = as_snapshot(items) if is_snapshot(step.state.get(channel, [])) else items

    def _keep_writes(self, writes: dict[Write, int], write_id: int, position: int) -> None:
        """Only the graph has the reducer of a `DeltaChannel`, so its value stays a list of writes."""
        own = next(each for each, row in writes.items() if row == write_id)
        channels = self._holder.delta_channels()
        self._writes = [
            each
            for each in takewhile(lambda each: each != own, writes)
            if each.channel == own.channel or (each.channel in channels and each.task_id != own.task_id)
        ]
        if position:
            self._writes.append(own._replace(item=repack(unpack(typed(own.item)[1])[:position])))
        for channel in {each.channel for each in self._writes}:
            self._state.pop(channel, None)

    def store(self) -> None:
        parent_ts = self._staying.thread_ts if self._staying else None
        if self._parent and self._writes:
            if self._parent != self._staying:  # it held the input
                self._write(self._parent, parent_ts, self._before, {}, self._in_writes)
            parent_ts = self._parent.thread_ts
            address = Address(self._workflow.thread_id, "", parent_ts)
            write_pending(self._workflow.owner_id, address, self._writes, create=False, is_copy=True)
        elif self._staying and self._has_writes_of_another_branch(self._staying):
            parent_ts = self._staying.parent_ts
        in_writes = self._in_writes | {each.channel for each in self._writes}
        self._write(self._holder, parent_ts, self._state, self._superseded, in_writes)

    def _has_writes_of_another_branch(self, header: CheckpointHeader) -> bool:
        """A child without a snapshot of a `DeltaChannel` would take them for its own."""
        reader = Reader(self._workflow, None)
        read = {c for child in reader.headers.filter(parent=header.pk) for c in child.delta_channels()}
        return any(each.channel in read - self._state.keys() for each in reader.writes([header])[header.pk])

    def _write(
        self,
        old: CheckpointHeader,
        parent_ts: str | None,
        state: State,
        superseded: State,
        in_writes: Collection[str],
    ) -> None:
        record = whole_record(self._workflow.thread_id, old.thread_ts, parent_ts, state)
        record.fields["channel_versions"] = json_item(dict.fromkeys([*state, *in_writes], 1))
        for key, item in old.contents.metadata.items():  # older LangGraphs list a step's `writes` there
            if key not in ("source", "writes", _COUNTERS) and not self._words.are_in(item):
                record.metadata[key] = item
        if in_writes:
            counters: Any = old.metadata_value(_COUNTERS) or {}
            record.metadata[_COUNTERS] = json_item({c: counters.get(c, [1, 1]) for c in in_writes})
        content = Content(state, list(state), superseded, sent_blobs=bool(superseded), is_copy=True)
        write(self._workflow.owner_id, record, resolve=lambda _: content, create=False)
