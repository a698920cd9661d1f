"""The route that searches inside one workflow."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chat.search import hits
from chat.tree.conversation import Conversation
from workflows.api.base import Text, WorkflowRoutes


class SearchParameters(serializers.Serializer):
    q = Text(help_text="Words, as for `workflows/?q=`.")


class PassagePieceSerializer(serializers.Serializer):
    text = Text()
    marked = serializers.BooleanField()


class SubgraphStepSerializer(serializers.Serializer):
    checkpoint_ns = Text()
    thread_ts = Text()


class HitSerializer(serializers.Serializer):
    message_id = Text(source="place.message_id", allow_null=True, help_text="Null for an error.")
    message_type = Text(source="place.kind", help_text="The message's type, or `error`.")
    head = Text(source="place.head", help_text="Pass it to `messages/` for a branch that shows the hit.")
    subgraph = SubgraphStepSerializer(
        source="place.inner.header",
        allow_null=True,
        help_text="For a message inside a subgraph, its checkpoint.",
    )
    passage = PassagePieceSerializer(source="match.passage", many=True)


class HitsSerializer(serializers.Serializer):
    results = HitSerializer(source="found", many=True)
    has_more = serializers.BooleanField()


class SearchViews(WorkflowRoutes):
    @extend_schema(parameters=[SearchParameters], responses=HitsSerializer)
    def search(self, request: Request, id: int) -> Response:
        """The first 100 messages and errors that hold the words, on any branch."""
        found = hits.search(Conversation(self.workflow), self.parameters(SearchParameters)["q"])
        return Response(HitsSerializer(found).data)
