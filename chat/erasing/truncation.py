"""Rewriting a checkpoint that brought earlier messages together with the deleted one.

The new checkpoint has the old one's id, so the order of the branches stays. It holds only the earlier
messages, has nothing left to run, and keeps the values of all other channels.
"""

from collections.abc import Collection
from itertools import takewhile
from typing import Any

from chat.erasing.checks import DELETE_EARLIER, NotDeletable
from chat.erasing.messages import BranchDeletion
from chat.erasing.plan import DeletionPlan
from chat.tree.indexer import items_of
from checkpoints.encoding.json import json_item
from checkpoints.inspector.states import delta_writes
from checkpoints.internals.names import is_routing
from checkpoints.models import CheckpointHeader
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.records import whole_record
from checkpoints.store.writer import Content, write
from threadfold.records import Address, Write
from threadfold.values import State, as_snapshot, is_snapshot, repack, typed, unpack

_COUNTERS = "counters_since_delta_snapshot"


class TruncatedCheckpoint:
    """Build it before the rows are removed, and `store` it afterwards."""

    def __init__(self, deletion: BranchDeletion, plan: DeletionPlan) -> None:
        self._workflow, self._words = deletion.conversation.workflow, deletion.words
        reader, node = Reader(self._workflow, None), deletion.target.node
        channel = self._workflow.message_channel
        self._holder = reader.get(deletion.target.thread_ts)
        ancestors = list(plan.ancestors(self._holder))
        self._parent = ancestors[0] if ancestors else None
        self._kept_ancestor = next((each for each in ancestors if each.pk not in plan.headers), None)
        self._before = _without_routing(reader.values(self._parent)) if self._parent else {}
        self._superseded: State = {}

        # The other channels. A `DeltaChannel` has its new value in the parent's pending writes.
        self._state = {c: v for c, v in _without_routing(reader.values(self._holder)).items() if c != channel}
        self._in_writes = set(self._holder.delta_channels())
        writes = delta_writes(reader, [self._holder])[self._holder.pk]
        self._writes = [each for each in writes if each.channel != channel]
        self._check_other_channels(deletion)

        if self._parent and node.write_id:
            self._keep_writes(writes, node.write_id, node.position)
        else:
            self._keep_items(reader, node.position)

    def _check_other_channels(self, deletion: BranchDeletion) -> None:
        """Nothing records which message caused a change, so it can be neither kept nor undone safely.

        A plain reply causes none. If a channel holds a copy of it, the search for its words refuses.
        """
        changed = [c for c, value in self._state.items() if value != self._before.get(c)]
        changed += [each.channel for each in self._writes]
        deleted = (each.message for each in deletion.deleted if each.node.header_id == self._holder.pk)
        if changed and any(each.type != "agent" or each.tool_calls for each in deleted):
            raise NotDeletable(
                f"Checkpoint {self._holder.thread_ts} brought this message together with earlier ones, and "
                f"does not say which of them changed {changed[0]!r}.",
                DELETE_EARLIER,
            )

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
        self._writes += [w for w in takewhile(lambda w: w != own, writes) if w.channel == own.channel]
        if position:
            self._writes.append(own._replace(item=repack(unpack(typed(own.item)[1])[:position])))
        if any(each.channel == own.channel for each in self._writes):
            self._in_writes.add(own.channel)
        elif own.channel in self._before:
            self._state[own.channel] = self._before[own.channel]

    def store(self) -> None:
        parent_ts = self._kept_ancestor.thread_ts if self._kept_ancestor else None
        if self._parent and self._writes:
            if self._parent != self._kept_ancestor:  # it held the input
                self._write(self._parent, parent_ts, self._before, {}, self._parent.delta_channels())
            parent_ts = self._parent.thread_ts
            address = Address(self._workflow.thread_id, "", parent_ts)
            write_pending(self._workflow.owner_id, address, self._writes, create=False, is_copy=True)
        elif self._kept_ancestor and self._has_writes_of_another_branch(self._kept_ancestor):
            parent_ts = self._kept_ancestor.parent_ts
        in_writes = self._in_writes - self._state.keys()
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


def _without_routing(values: State) -> State:
    return {channel: value for channel, value in values.items() if not is_routing(channel)}
