"""Keeping the message tree in step with the checkpoints."""

from collections.abc import Iterable

from chat.messages.message import Message, preview, read_item, read_write
from chat.models import Tip
from chat.tree.builder import Branch
from chat.tree.diff import Arrival, arrivals
from checkpoints.errors import BrokenChain
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader, Step
from threadfold.cache import cache
from threadfold.values import Item, Value, content_of
from workflows.conf import options
from workflows.db import connections
from workflows.limits import storable
from workflows.models import Workflow

_TITLE_LENGTH = 80
_BYTES_PER_ENTRY = 320


def index(workflow: Workflow, step: Step, serial: int | None = None) -> Branch | None:
    """Add a top-level checkpoint to the tree. Gives its branch, unless the tree awaits a rebuild."""
    header = step.header
    channel = _best_channel([workflow.message_channel, *step.state, *header.delta_channels()])
    if channel != workflow.message_channel:
        workflow.set_fields(
            message_channel=channel, index_stale=workflow.index_stale or bool(workflow.message_channel)
        )
    if workflow.index_stale:
        return None
    branch = _parent_branch(workflow, header)
    came = list(_arrivals(workflow, step, branch))
    _name_tool_results(came, step, channel)
    branch.grow(header.pk, came, serial, resumable=header.metadata_value("source") != "input")
    cache.keep(
        ("branch", workflow.generation, header.pk, header.thread_ts), branch, branch.depth * _BYTES_PER_ENTRY
    )
    if not workflow.title:
        _entitle(workflow, (arrival.message for arrival in came))
    return branch


def reindex(workflow: Workflow) -> list[BrokenChain]:
    """Build the tree again, and give the errors of the checkpoints that had to be left out."""
    errors = []
    with connections.writing():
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
    workflow.refresh_from_db()
    return errors


def _best_channel(channels: Iterable[str]) -> str:
    present = set(channels)
    return next((channel for channel in options.MESSAGE_CHANNELS if channel in present), "")


def _parent_branch(workflow: Workflow, header: CheckpointHeader) -> Branch:
    if header.parent_id is None:
        return Branch.empty(workflow.pk)
    if cached := cache.take(("branch", workflow.generation, header.parent_id, header.parent_ts)):
        return cached
    tip = Tip.objects.filter(pk=header.parent_id).first()
    return Branch.load(workflow.pk, tip) if tip else Branch.empty(workflow.pk)


def _arrivals(workflow: Workflow, step: Step, branch: Branch) -> Iterable[Arrival]:
    channel = workflow.message_channel
    if channel not in step.state and channel in step.header.delta_channels():
        return _arrivals_in_writes(workflow, step.header)
    after, extra = items_of(step.state.get(channel)), items_of(step.superseded.get(channel))
    appended = [Arrival(message, ~n) for n, item in enumerate(extra) if (message := read_item(item))]
    if step.before is None or channel not in step.before or branch.depth == 0:
        return [*appended, *branch.unseen(list(arrivals(extra, after)))] if after else appended
    before = items_of(step.before[channel])
    return [*appended, *arrivals(before + extra if extra else before, after)]


def _arrivals_in_writes(workflow: Workflow, header: CheckpointHeader) -> Iterable[Arrival]:
    """A `DeltaChannel`'s new messages are the writes of the step that led here."""
    if header.parent_id is None:
        return
    parent = CheckpointHeader(pk=header.parent_id, lineage=0, thread_ts=header.parent_ts or "")
    writes = Reader(workflow, None).writes([parent], [workflow.message_channel])[parent.pk]
    for write, write_id in writes.items():
        for position, message in enumerate(read_write(write.item)):
            if message:
                yield Arrival(message, position, write_id)


def items_of(value: Value | None) -> list[Item]:
    content = content_of(value) if value else None
    return content if isinstance(content, list) else []


def _name_tool_results(came: list[Arrival], step: Step, channel: str) -> None:
    """A result need not name its tool. For one that looks like a question, find the call that does."""
    for message, position, write_id, _ in came:
        if (
            message.name
            or write_id
            or position < 0
            or '"options"' not in message.content
            or not message.question
        ):
            continue
        earlier = map(read_item, reversed(items_of(step.state[channel])[:position]))
        caller = next((each for each in earlier if each and each.type != "tool"), None)
        calls = caller.tool_calls if caller else []
        message.name = next((call["name"] for call in calls if call["id"] == message.tool_call_id), None)


def _entitle(workflow: Workflow, messages: Iterable[Message]) -> None:
    for message in messages:
        if message.type == "user" and message.content.strip():
            workflow.set_fields(title=storable(preview(message.content, _TITLE_LENGTH)))
            return
