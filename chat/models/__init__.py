"""The tables of `chat`."""

from chat.models.bookmarks import Bookmark
from chat.models.imports import DeletedMessages
from chat.models.runs import ACTIVE_STATUSES, Run
from chat.models.sdk import Assistant, EndUser, EventBatch, TemporaryThread
from chat.models.store import StoreItem
from chat.models.tree import MessageNode, MessageRevision, Strand, Tip
from chat.models.uploads import Upload

__all__ = [
    "ACTIVE_STATUSES",
    "Assistant",
    "Bookmark",
    "DeletedMessages",
    "EndUser",
    "EventBatch",
    "MessageNode",
    "MessageRevision",
    "Run",
    "StoreItem",
    "Strand",
    "TemporaryThread",
    "Tip",
    "Upload",
]
