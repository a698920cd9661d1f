"""What the routes that read messages take and give. The views build dicts, and these describe them."""

from rest_framework import serializers

from chat.tree.fields import MessageSerializer, optional_text
from workflows.api.base import AnyJSON, JSONObject, Text
from workflows.api.pagination import PageSize


class InterruptSerializer(serializers.Serializer):
    id = AnyJSON()
    value = AnyJSON()


class InterruptAnswerSerializer(serializers.Serializer):
    interrupt_id = Text()
    value = AnyJSON(help_text="What was asked.")
    answer = AnyJSON()
    thread_ts = Text(help_text="The `resume_checkpoint_ts` for another answer.")


class MessagePageSerializer(serializers.Serializer):
    results = MessageSerializer(many=True)
    next = optional_text()
    head = optional_text()
    interrupts = InterruptSerializer(many=True)
    answers = InterruptAnswerSerializer(many=True, help_text="Those of the whole branch.")
    paused_before = serializers.ListField(child=Text(), help_text="The nodes behind a breakpoint.")


class BranchSerializer(serializers.Serializer):
    fork_thread_ts = Text()
    messages = MessageSerializer(many=True)
    has_more = serializers.BooleanField()


class NodeSerializer(serializers.Serializer):
    key = Text()
    parent_key = optional_text()
    message_id = Text()
    message_type = Text()
    preview = Text(allow_blank=True)
    thread_ts = Text()
    fork_thread_ts = Text()


class TreeSerializer(serializers.Serializer):
    nodes = NodeSerializer(many=True)


class TranscriptSerializer(serializers.Serializer):
    id = Text()
    title = Text(allow_blank=True)
    agent = Text()
    created_at = serializers.DateTimeField()
    updated_at = serializers.DateTimeField()
    metadata = JSONObject()
    messages = serializers.ListField(child=JSONObject())


class MessageParameters(PageSize):
    head = Text(
        required=False, allow_blank=True, help_text="The branch's last checkpoint. Default: the newest."
    )
    before = serializers.IntegerField(required=False, min_value=1, help_text="Taken from `next`.")


class BranchParameters(PageSize):
    thread_ts = Text()
    message_id = Text(required=False, allow_blank=True)
