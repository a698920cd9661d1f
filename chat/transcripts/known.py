"""The messages that a workflow has, as its tree knows them: by hashes, so that no text is read."""

from chat.messages.message import Message, ident_of, is_made_id
from chat.models import MessageRevision
from chat.models.imports import DeletedMessages
from chat.tree.conversation import Conversation
from workflows.models import Workflow

_UNIQUE_ID_LENGTH = 32  # as of a UUID. Shorter ids, such as `1`, recur in unrelated conversations.


class Known:
    def __init__(self, workflow: Workflow) -> None:
        conversation = Conversation(workflow)
        nodes = {entry.place: entry.node for entry in conversation.everything()}
        rewrites = MessageRevision.objects.filter(strand__workflow=workflow, asks=False)
        self._digests = {node.digest for node in nodes.values()}
        self._digests.update(rewrites.values_list("digest", flat=True))
        self._follows: dict[int, set[int | None]] = {}  # the ids that each id comes after
        for place, node in nodes.items():
            parent = nodes.get(conversation.strands.parent(place))
            self._follows.setdefault(node.ident, set()).add(parent.ident if parent else None)
        deleted = DeletedMessages.objects.filter(workflow=workflow).first()
        self._deleted = set(deleted.marks if deleted else ())

    def says(self, message: Message) -> bool:
        """Whether some message reads like this one. A question's result is no message in the tree."""
        return message.digest in self._digests or bool(message.question)

    def has(self, messages: list[Message], after: Message | None) -> bool:
        """Whether the tree has these messages, one after the other, with their ids."""
        for message in messages:
            follows = self._follows.get(_ident(message), set())
            placed = bool(follows) if after and after.question else (after and _ident(after)) in follows
            if not message.question and not (placed and self.says(message)):
                return False
            after = message
        return True

    def was_deleted(self, messages: list[Message], after: list[Message]) -> bool:
        """Whether someone deleted one of a line's messages here. They follow the messages `after`."""
        if any(_ident(each) in self._deleted for each in messages):
            return True
        if not is_made_id(messages[-1].id or ""):
            return False
        previous_ids = [after[-1].id if after else None, *(each.id for each in messages[:-1])]
        if after and after[-1].question:  # the tree shows this result as a part of the message before it
            previous_ids += [each.id for each in after[-2:-1]]
        return any(DeletedMessages.mark_after(each) in self._deleted for each in previous_ids)

    def has_unique_id(self, message: Message) -> bool:
        return len(message.id or "") >= _UNIQUE_ID_LENGTH and _ident(message) in self._follows


def _ident(message: Message) -> int:
    return ident_of(message.id or "")
