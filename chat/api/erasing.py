"""The route that deletes a branch."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chat.api.reading import ReadingViews
from chat.erasing.deletion import delete_branch
from workflows.api.base import Text


class MessageAddress(serializers.Serializer):
    thread_ts = Text(help_text="A checkpoint whose branch has the message.")
    # Unlike GET's, it cannot be blank: a script's unset variable would delete an earlier message.
    message_id = Text(required=False, help_text="By default, the first message that the checkpoint added.")


class BranchViews(ReadingViews):
    @extend_schema(parameters=[MessageAddress], responses={204: None})
    def delete_branch(self, request: Request, id: int) -> Response:
        """Delete a message for good, with all that follows it on any branch."""
        delete_branch(self.workflow, **self.parameters(MessageAddress))
        return Response(status=204)
