"""The reasons to refuse a deletion. Those that look at its result undo it."""

from collections.abc import Iterator

from chat.erasing.cut import Cut, readings
from chat.erasing.rows import Rows
from chat.erasing.words import Words
from chat.tree.conversation import Conversation
from checkpoints.store.fold import unlisted
from checkpoints.store.reader import Reader, Step
from threadfold.values import Value, content_of
from workflows.db.batches import batches
from workflows.errors import Conflict

_BATCH = 200


class NotDeletable(Conflict):
    code = "not_deletable"

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} Nothing was deleted.")


def check_on_no_other_branch(cut: Cut) -> None:
    target = cut.target
    for entry in cut.staying:
        if (entry.node.ident, entry.node.digest) == (target.node.ident, target.node.digest):
            raise NotDeletable(
                f"Another branch has this same message, at checkpoint {entry.thread_ts}. "
                "Delete that branch first, from where it forks."
            )


def check_not_remembered(reader: Reader, rows: Rows) -> None:
    """A subgraph with `checkpointer=True` goes on from its last call, whichever branch made that."""
    for pk, parent_id, namespace in reader.headers.exclude(lineage=0).values_list(
        "pk", "parent", "checkpoint_ns"
    ):
        if parent_id in rows.headers and pk not in rows.headers:
            raise NotDeletable(
                f"The subgraph {namespace!r} has carried its memory of these messages to a later branch. "
                "Delete that branch first."
            )


def check_rest_is_whole(conversation: Conversation, expected: set[int]) -> None:
    if readings(conversation, conversation.everything()) != expected:
        raise NotDeletable(
            "This message is stored together with others, which would change. Delete from an earlier message."
        )


def check_words_are_gone(reader: Reader, words: Words) -> None:
    for thread_ts, where in _holders(reader, words) if words.spellings else ():
        raise NotDeletable(
            f"Checkpoint {thread_ts}, which other messages need, has this message's words in {where}. "
            "Delete the branch of that checkpoint first, or delete from an earlier message."
        )


def _holders(reader: Reader, words: Words) -> Iterator[tuple[str, str]]:
    headers = list(reader.headers)
    for step in reader.walk(headers, strict=False):
        for where, value in () if step.error else _stored_with(reader, step):
            if words.are_in(value):
                yield step.header.thread_ts, where
    for batch in batches(headers, _BATCH):
        writes = reader.writes(batch)
        for header in batch:
            for write in writes[header.pk]:
                if words.are_in(write.item):
                    yield header.thread_ts, f"a pending write to {write.channel!r}"


def _stored_with(reader: Reader, step: Step) -> Iterator[tuple[str, Value]]:
    """What a checkpoint's rows hold, without most of what its parent's hold too."""
    header, before = step.header, step.before or {}
    yield "its metadata", list(header.contents.metadata.values())
    for channel, value in step.state.items():
        old, new = content_of(before.get(channel, [])), content_of(value)
        if isinstance(old, list) and isinstance(new, list) and new[: len(old)] == old:
            yield repr(channel), new[len(old) :]
        elif new != old:
            yield repr(channel), new
    legacy = reader.legacy(header) if header.has_legacy and header.has_blobs else {}
    for values in (step.superseded, unlisted(header), legacy):
        yield from ((repr(channel), value) for channel, value in values.items())
