"""Keeping the message tree in step with the checkpoints."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from django.db.models import Max
from django.dispatch import receiver

from chat.messages.message import Message, count_in_write, preview, read_item, read_write
from chat.models import Tip
from chat.tree.builder import Branch
from chat.tree.diff import Arrival, ListChange, without_renamed
from checkpoints.inspector.states import delta_writes
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader, Step
from checkpoints.store.signals import tell_of_rewrite, writes_came_late
from checkpoints.store.threads import find_thread
from threadfold.cache import cache
from threadfold.errors import BrokenChain
from threadfold.records import Address, Write
from threadfold.values import Item, Value, content_of
from workflows.conf import options
from workflows.db import connections
from workflows.limits import check_new_messages, storable
from workflows.models import Workflow

_TITLE_LENGTH = 80
_BYTES_PER_MESSAGE = 320  # what a cached `Branch` takes


def index(workflow: Workflow, step: Step, write_count: int | None = None) -> Branch | None:
    """Add a top-level checkpoint to the tree. Gives its branch, unless the tree awaits a rebuild."""
    header = step.header
    channel = _best_channel([workflow.message_channel, *step.state, *header.delta_channels()])
    if channel != workflow.message_channel:
        workflow.set_fields(
            message_channel=channel, index_stale=workflow.index_stale or bool(workflow.message_channel)
        )
    if workflow.index_stale:
        if write_count is None or not _may_wait_for_an_answer(workflow, step):
            return None
        reindex(workflow)  # the workflow's status depends on it, so this cannot wait for the next read
        return _branch_at(workflow, header.pk, header.thread_ts)
    branch = _branch_at(workflow, header.parent_id, header.parent_ts)
    arrivals = _arrivals(workflow, step, branch, limited=write_count is not None)
    _name_tool_results(arrivals, step, channel)
    branch.grow(header.pk, arrivals, write_count, resumable=header.metadata_value("source") != "input")
    cache.keep(_cache_key(workflow, header.pk, header.thread_ts), branch, branch.depth * _BYTES_PER_MESSAGE)
    if not workflow.title:
        _set_title(workflow, (arrival.message for arrival in arrivals))
    return branch


def check_writes(owner_id: Any, address: Address, writes: Sequence[Write]) -> None:
    """Apply the limit on new messages to pending writes, whose child may have been stored already."""
    items = [write.item for write in writes if write.channel in options.MESSAGE_CHANNELS]
    if address.checkpoint_ns or sum(map(len, items)) <= options.MAX_NEW_MESSAGES:  # a byte each, at least
        return
    count = sum(map(count_in_write, items))
    if count > options.MAX_NEW_MESSAGES:
        # A write may repeat a whole branch, whose last checkpoint may still be on its way.
        tips = Tip.objects.filter(strand__workflow=find_thread(owner_id, address.thread_id))
        check_new_messages(count - tips.aggregate(longest=Max("depth", default=0))["longest"])


@receiver(writes_came_late)
def _on_late_writes(*, workflow: Workflow, thread_ts: str, channels: set[str], **_: Any) -> None:
    """A child that reads its messages from these writes was placed in the tree without them."""
    if workflow.message_channel in channels:
        children = workflow.headers.filter(lineage=0, thread_ts__gt=thread_ts, parent_ts=thread_ts)
        if any(workflow.message_channel in child.delta_channels() for child in children):
            tell_of_rewrite(workflow)


def ensure_indexed(workflow: Workflow) -> None:
    """Build the tree if it is stale or missing. Of several readers that find it so, only the first does."""
    with connections.write_transaction():
        workflow.reload(lock=True)
        if workflow.index_stale or not workflow.strands.exists():
            reindex(workflow)


def reindex(workflow: Workflow) -> list[BrokenChain]:
    """Build the tree again, and give the errors of the checkpoints that had to be left out."""
    errors = []
    with connections.write_transaction():
        locked = Workflow.objects.locked(workflow.pk)
        locked.strands.all().delete()
        locked.void_caches()
        reader = Reader(locked, None)
        headers = list(reader.headers.filter(lineage=0))
        channels = {channel for header in headers for channel in header.channel_keys or ()}
        locked.set_fields(
            message_channel=_best_channel([locked.message_channel, *channels]), index_stale=False
        )
        for step in reader.walk(headers, strict=False):
            try:
                if step.error:
                    raise step.error
                index(locked, step)
            except BrokenChain as error:
                errors.append(error)
        if locked.index_stale:  # a better message channel turned up on the way
            errors = reindex(locked)
    workflow.reload()
    return errors


def _may_wait_for_an_answer(workflow: Workflow, step: Step) -> bool:
    if step.header.thread_ts != workflow.newest_ts:
        return False
    if workflow.status == Workflow.Status.INPUT_REQUIRED:
        return True
    return any(arrival.message.question for arrival in _arrivals(workflow, step, Branch(workflow)))


def _best_channel(channels: Iterable[str]) -> str:
    present = set(channels)
    return next((channel for channel in options.MESSAGE_CHANNELS if channel in present), "")


def _cache_key(workflow: Workflow, header_id: int, thread_ts: str | None) -> Hashable:
    return ("branch", workflow.generation, header_id, thread_ts)


def _branch_at(workflow: Workflow, header_id: int | None, thread_ts: str | None) -> Branch:
    if header_id is None:
        return Branch(workflow)
    cached = cache.take(_cache_key(workflow, header_id, thread_ts))
    return cached or Branch(workflow, Tip.objects.filter(pk=header_id).first())


def _arrivals(workflow: Workflow, step: Step, branch: Branch, *, limited: bool = False) -> list[Arrival]:
    """The messages that a checkpoint brings. Only one that is being written is `limited` in their number."""
    channel = workflow.message_channel
    if channel not in step.state and channel in step.header.delta_channels():
        return _arrivals_in_writes(workflow, step.header, branch, limited)
    unchanged = step.before is not None and step.before.get(channel) == step.state.get(channel)
    if unchanged and branch.depth > 0 and not step.superseded:
        return []
    after = items_of(step.state.get(channel))
    # GitLab can post an append beside a compaction. Its messages count, and come first.
    superseded = items_of(step.superseded.get(channel))
    appended = [Arrival(message, ~n) for n, item in enumerate(superseded) if (message := read_item(item))]
    if step.before is None or channel not in step.before or branch.depth == 0:
        whole_list = ListChange(superseded, after).arrivals(branch.has_id)
        return appended + (branch.without_known(whole_list) if whole_list else [])
    before = items_of(step.before[channel])
    return appended + ListChange(before + superseded if superseded else before, after).arrivals(branch.has_id)


def _arrivals_in_writes(
    workflow: Workflow, header: CheckpointHeader, branch: Branch, limited: bool
) -> list[Arrival]:
    """A `DeltaChannel`'s new messages are the writes of the step that led here."""
    writes = delta_writes(Reader(workflow, None), [header], [workflow.message_channel])[header.pk]
    added = -branch.depth  # a write may repeat the whole branch, as an `Overwrite` or a subgraph's does
    found: list[Arrival] = []
    for write, write_id in writes.items():
        messages = read_write(write.item, added if limited else None)
        added += len(messages)
        arrivals = [Arrival(message, n, write_id) for n, message in enumerate(messages) if message]
        first = branch.first_digest or (found[0].message.digest if found else None)
        all_have_ids = all(arrival.message.id for arrival in arrivals)
        if len(arrivals) > 1 and all_have_ids and arrivals[0].message.digest == first:
            # It is the whole list, in which a subgraph has given an id to each message that had none.
            arrivals = without_renamed(branch.without_known(arrivals), found)
        found += arrivals
    return found


def items_of(value: Value | None) -> list[Item]:
    content = content_of(value) if value else None
    return content if isinstance(content, list) else []


def _name_tool_results(arrivals: list[Arrival], step: Step, channel: str) -> None:
    """Give a tool result that looks like a question, but has no name, the name of its call."""
    for arrival in arrivals:
        message, in_state = arrival.message, not arrival.write_id and arrival.position >= 0
        if message.name or not in_state or '"options"' not in message.content or not message.question:
            continue
        earlier = map(read_item, reversed(items_of(step.state[channel])[: arrival.position]))
        caller = next((each for each in earlier if each and each.type != "tool"), None)
        calls = caller.tool_calls if caller else []
        message.name = next((call["name"] for call in calls if call["id"] == message.tool_call_id), None)


def _set_title(workflow: Workflow, messages: Iterable[Message]) -> None:
    for message in messages:
        if message.type == "user" and message.content.strip():
            workflow.set_fields(title=storable(preview(message.content, _TITLE_LENGTH)))
            return
