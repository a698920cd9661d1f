"""What a later import must know about a conversation."""

from django.db import models

from chat.messages.message import ident_of, is_made_id
from threadfold.values import hash64, pack
from workflows.models import Workflow


class DeletedMessages(models.Model):
    """Marks for the messages that were deleted from a workflow, so that an import leaves them out.

    No mark depends on a deleted message's text, because a hash of a short secret can be guessed. A message
    is known by its id. An id that we made is a hash of the text, so such a message is known by its place.
    """

    workflow = models.OneToOneField(Workflow, models.CASCADE, primary_key=True, related_name="+")
    marks = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Deleted messages of workflow {self.pk}"

    @classmethod
    def remember(cls, workflow: Workflow, message_ids: list[str], previous_id: str | None) -> None:
        """`message_ids` are a deleted message and all below it. It followed the message `previous_id`."""
        row, _ = cls.objects.get_or_create(workflow=workflow)
        marks = set(row.marks) - set(map(cls.mark_after, message_ids))
        marks.update(ident_of(each) for each in message_ids if not is_made_id(each))
        if is_made_id(message_ids[0]):
            marks.add(cls.mark_after(previous_id))
        row.marks = sorted(marks)
        row.save()

    @staticmethod
    def mark_after(previous_id: str | None) -> int:
        return hash64(pack(["after", previous_id and ident_of(previous_id)]))
