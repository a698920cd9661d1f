"""The routes that read messages, branches and the tree."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from chat.api import shapes
from chat.models.runs import pending_step
from chat.transcripts import exporter
from chat.tree import waiting
from chat.tree.conversation import Conversation
from workflows.api.base import WorkflowRoutes


class ReadingViews(WorkflowRoutes):
    @extend_schema(parameters=[shapes.MessageParameters], responses=shapes.MessagePageSerializer)
    def messages(self, request: Request, id: int) -> Response:
        """The newest messages of one branch, in reading order. `next` leads to older ones."""
        asked, conversation = self.parameters(shapes.MessageParameters), Conversation(self.workflow)
        tip = conversation.tip(asked.get("head"))
        if tip is None:
            return Response({"results": [], "next": None, "head": None, **waiting.NOTHING})
        entries = conversation.page(tip, asked["page_size"], asked.get("before"))
        step, older = pending_step(conversation.reader, tip.header), None
        if not asked.get("before"):
            entries += waiting.pending_results(conversation, tip, step)
        if entries and entries[0].node.depth > 1:
            older = replace_query_param(request.build_absolute_uri(), "head", tip.header.thread_ts)
            older = replace_query_param(older, "before", entries[0].node.depth)
        return Response(
            {
                "results": [entry.as_json() for entry in entries],
                "next": older,
                "head": tip.header.thread_ts,
                **waiting.page_fields(conversation, tip, step),
            }
        )

    @extend_schema(parameters=[shapes.BranchParameters], responses=shapes.BranchSerializer(many=True))
    def branches(self, request: Request, id: int) -> Response:
        """The alternatives to a message, oldest first, each with its newest continuation."""
        asked = self.parameters(shapes.BranchParameters)
        found = Conversation(self.workflow).alternatives(
            asked["thread_ts"], asked.get("message_id"), asked["page_size"]
        )
        return Response([each.as_json() for each in found])

    @extend_schema(responses=shapes.TreeSerializer)
    def tree(self, request: Request, id: int) -> Response:
        """Every message of every branch, once."""
        conversation = Conversation(self.workflow)
        entries = conversation.fill(conversation.everything())
        keys = {entry.place: entry.key for entry in entries}
        nodes = [
            {
                "key": entry.key,
                "parent_key": keys.get(conversation.strands.parent(entry.place)),
                "message_id": entry.id,
                "message_type": entry.type,
                "preview": entry.preview,
                "thread_ts": entry.thread_ts,
                "fork_thread_ts": conversation.fork_thread_ts(entry),
            }
            for entry in entries
        ]
        return Response({"nodes": nodes})

    @extend_schema(responses=shapes.TranscriptSerializer)
    def export(self, request: Request, id: int) -> Response:
        """The whole tree, as a file that `import_transcripts` reads."""
        headers = exporter.download_headers(self.workflow, "json")
        return Response(exporter.transcript(Conversation(self.workflow)), headers=headers)
