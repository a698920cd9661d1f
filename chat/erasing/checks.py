"""The reasons to refuse a deletion. Some are found only in its result, and then roll it back."""

from itertools import chain

from chat.erasing.messages import path_hashes
from chat.erasing.plan import DeletionPlan
from chat.erasing.stored import pending_values, stored_values
from chat.erasing.words import Words
from chat.tree.conversation import Conversation
from checkpoints.store.reader import Reader
from threadfold.errors import Conflict

DELETE_EARLIER = "Delete from an earlier message."
DELETE_OTHER_BRANCH = "Delete the other branch first."


class NotDeletable(Conflict):
    """The `reason` is in LangGraph's terms, for developers. The page shows only the `advice`."""

    code = "not_deletable"

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(f"{reason} {advice} Nothing was deleted.")
        self.advice = advice


def check_not_remembered(reader: Reader, plan: DeletionPlan) -> None:
    """A subgraph with `checkpointer=True` goes on from its last call, whichever branch made that."""
    nested = reader.headers.exclude(lineage=0).values_list("pk", "parent", "checkpoint_ns")
    for pk, parent_id, namespace in nested:
        if parent_id in plan.headers and pk not in plan.headers:
            raise NotDeletable(
                f"The subgraph {namespace!r} has carried its memory of these messages to a later branch.",
                DELETE_OTHER_BRANCH,
            )


def check_rest_is_whole(conversation: Conversation, expected: set[int]) -> None:
    if path_hashes(conversation, conversation.everything()) != expected:
        raise NotDeletable("This message is stored together with others, which would change.", DELETE_EARLIER)


def check_words_are_gone(reader: Reader, words: Words) -> None:
    if not words.spellings:
        return
    headers = list(reader.headers)
    for header, where, value in chain(stored_values(reader, headers), pending_values(reader, headers)):
        if words.are_in(value):
            raise NotDeletable(
                f"Checkpoint {header.thread_ts}, which other messages need, has this message's words in "
                f"{where}.",
                "Delete from an earlier message, or first delete the branch that has the copy.",
            )
