"""A posted checkpoint in its three shapes, and posted pending writes."""

import base64
import zlib
from dataclasses import dataclass, field
from typing import Any

from rest_framework import serializers

from checkpoints.encoding.json import from_json, json_item
from checkpoints.inspector.trace import APPEND, REPLACE
from checkpoints.models import CheckpointHeader
from checkpoints.store.blobs import Base
from checkpoints.store.pending import write_pending
from checkpoints.store.writer import Content, write
from threadfold.edits import extend
from threadfold.errors import Invalid, UnknownParent
from threadfold.records import Address, Record, Write
from threadfold.values import State, Value, item_of
from workflows import limits
from workflows.api.base import AnyJSON, JSONObject, Text
from workflows.conf import options
from workflows.models import Workflow


class _Base64(serializers.CharField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.validators = []  # they walk the text in Python, and decoding checks it anyway

    def to_internal_value(self, data: Any) -> Any:
        try:
            return base64.b64decode("".join(super().to_internal_value(data).split()), validate=True)
        except ValueError:
            raise serializers.ValidationError("This is not valid base64.") from None


class PostedBlobSerializer(serializers.Serializer):
    channel = Text()
    version = AnyJSON(required=False, help_text="Not stored: blobs are keyed by checkpoint.")
    write_type = serializers.ChoiceField(["json"], default="json")
    step_action = serializers.ChoiceField([APPEND, REPLACE])
    data = _Base64(help_text="base64 of zlib of JSON")  # type: ignore[assignment]


class PostedCheckpointSerializer(serializers.Serializer):
    thread_ts = Text()
    parent_ts = Text(default=None, allow_null=True, allow_blank=True)
    checkpoint_ns = Text(default="", allow_null=True, allow_blank=True)
    metadata = JSONObject(default=None, allow_null=True)
    current_thread = serializers.IntegerField(default=None, allow_null=True, min_value=0, max_value=2**30)
    checkpoint = JSONObject(default=None, allow_null=True)
    compressed_checkpoint = _Base64(default=None, allow_null=True, help_text="base64 of zlib of JSON")
    channel_keys = serializers.ListField(child=Text(), default=None, allow_null=True)
    channel_blobs = PostedBlobSerializer(many=True, default=None, allow_null=True)

    def to_internal_value(self, data: Any) -> Any:
        # Before the fields, which are slow on a list of a million. A channel can have two blobs.
        for name, per_channel in (("channel_keys", 1), ("channel_blobs", 2)):
            if isinstance(data, dict) and isinstance(data.get(name), list):
                limits.check_channel_count(len(data[name]) // per_channel)
        return super().to_internal_value(data)


class PostedWriteSerializer(serializers.Serializer):
    task = Text()
    task_path = Text(default="", allow_blank=True)
    idx = serializers.IntegerField(min_value=-(2**31), max_value=2**31 - 1)
    channel = Text()
    write_type = Text(max_length=64, help_text="`json`, or the type that a LangGraph serialiser gave.")
    data = _Base64(allow_blank=True, help_text="base64 of the bytes. JSON may be in zlib.")  # type: ignore[assignment]


class PostedWritesSerializer(serializers.Serializer):
    thread_ts = Text()
    checkpoint_ns = Text(default="", allow_null=True, allow_blank=True)
    checkpoint_writes = PostedWriteSerializer(many=True)


class _Inflater:
    """Decompresses the parts of one post, and stops once together they pass a limit."""

    def __init__(self) -> None:
        self._total = self._items = 0

    def __call__(self, name: str, compressed: bytes) -> bytes:
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(compressed, options.MAX_CHECKPOINT_BYTES - self._total + 1)
        except zlib.error as error:
            raise Invalid(f"{name} is not valid zlib: {error}", field=name) from None
        self._total += len(data)
        limits.check_checkpoint_size(self._total)
        if not stream.eof or stream.unused_data:
            raise Invalid(f"{name} is not valid zlib: it is cut short, or more follows it.", field=name)
        self._items += limits.json_items(data)
        limits.check_item_count(name, self._items)
        return data


@dataclass
class _Incremental:
    """The incremental shape. It has no values until it meets its parent."""

    parent_ts: str | None
    channel_keys: list[str] | None
    legacy: State | None
    appends: State = field(default_factory=dict)
    replacements: State = field(default_factory=dict)

    def add(self, channel: str, step_action: str, value: Value) -> None:
        if step_action == REPLACE:
            self.replacements[channel] = value
        else:
            self.appends[channel] = extend(self.appends.get(channel), value)

    def resolve(self, base: Base) -> Content:
        if self.parent_ts and not base.header and self.legacy:  # the full state came too, so store that
            return Content(self.legacy, self.channel_keys, sent_blobs=True, sent_legacy=self.legacy)
        if self.parent_ts and not base.header:
            raise UnknownParent(
                f"The parent {self.parent_ts} is not stored. Post it first, or post the full state."
            )
        for channel, error in base.errors.items():
            wanted = self.channel_keys is None or channel in self.channel_keys
            if wanted and channel not in self.replacements:
                raise error
        before = base.state
        appended = {channel: extend(before.get(channel), added) for channel, added in self.appends.items()}
        superseded = {
            channel: added for channel, added in self.appends.items() if channel in self.replacements
        }
        values = {**base.values, **appended, **self.replacements}
        return Content(values, self.channel_keys, superseded, sent_blobs=True, sent_legacy=self.legacy)


def post_checkpoint(workflow: Workflow, post: dict[str, Any]) -> CheckpointHeader:
    inflate = _Inflater()
    fields = _checkpoint_of(post, inflate)
    values = fields.pop("channel_values", None)
    fields.pop("id", None)
    if values is not None and not isinstance(values, dict):
        raise Invalid("channel_values must be an object.", field="checkpoint")
    limits.check_channel_count(len(values or ()))
    parent_ts, keys, blobs = post["parent_ts"] or None, post["channel_keys"], post["channel_blobs"]
    record = Record(
        workflow.thread_id,
        post["checkpoint_ns"] or "",
        post["thread_ts"],
        parent_ts,
        _converted("checkpoint", fields, json_item),
        _converted("metadata", post["metadata"] or {}, json_item),
        _converted("checkpoint", values or {}, from_json),
    )
    resolve = None
    if blobs or (not values and blobs is not None) or (values is None and keys is not None):
        incremental = _Incremental(parent_ts, keys and list(dict.fromkeys(keys)), record.values or None)
        limits.check_channel_count(len({blob["channel"] for blob in blobs or ()}))
        for blob in blobs or ():
            value = limits.parse_json("channel_blobs", inflate("channel_blobs", blob["data"]))
            limits.check_nesting("channel_blobs", value)
            incremental.add(blob["channel"], blob["step_action"], from_json(value))
        resolve = incremental.resolve
    elif values is None and (parent_ts or post["checkpoint"] is None):
        raise Invalid(
            "Send checkpoint.channel_values, compressed_checkpoint or channel_blobs.", field="checkpoint"
        )
    return write(
        workflow.owner_id, record, resolve=resolve, current_thread=post["current_thread"], create=False
    )


def _checkpoint_of(post: dict[str, Any], inflate: _Inflater) -> dict[str, Any]:
    name = "compressed_checkpoint"
    if post[name] is None:
        return dict(post["checkpoint"] or {})
    if post["checkpoint"]:
        raise Invalid("Send checkpoint or compressed_checkpoint, not both.", field=name)
    checkpoint = limits.parse_json(name, inflate(name, post[name]))
    if not isinstance(checkpoint, dict):
        raise Invalid(f"{name} must hold a JSON object.", field=name)
    return checkpoint


def _converted(name: str, values: dict[str, Any], convert: Any) -> dict[str, Any]:
    for key, value in values.items():
        limits.check_name(f"A key of {name}", key.replace("\0", ""), None)
        limits.check_nesting(name, value)
    return {key: convert(value) for key, value in values.items()}


def post_writes(workflow: Workflow, post: dict[str, Any]) -> None:
    inflate, name = _Inflater(), "checkpoint_writes"
    writes = []
    for posted in post[name]:
        data = posted["data"] or b""
        if posted["write_type"] == "json":
            if data.startswith(b"\x78"):  # zlib's first byte, never JSON's
                data = inflate(name, data)
            limits.check_nesting(name, limits.parse_json(name, data))
        item = item_of(posted["write_type"], data)
        writes.append(Write(posted["task_path"], posted["task"], posted["idx"], posted["channel"], item))
    address = Address(workflow.thread_id, post["checkpoint_ns"] or "", post["thread_ts"])
    write_pending(workflow.owner_id, address, writes, create=False, lock=True)
