"""Read-only pages for headers, blobs, legacy checkpoints and pending writes."""

from typing import Any, ClassVar

from django.contrib import admin
from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpRequest

from checkpoints.admin.showing import as_json, channels, folded, lines, link, or_damage
from checkpoints.encoding import codec
from checkpoints.encoding.fields import unpack_id
from checkpoints.encoding.json import plain, plain_fields, plain_item
from checkpoints.encoding.pending import WriteData
from checkpoints.errors import BrokenChain
from checkpoints.inspector import trace
from checkpoints.models import CheckpointBlob, CheckpointHeader, CheckpointWrite, LegacyCheckpoint
from checkpoints.store.chunks.reading import Payloads
from checkpoints.store.fold import fold, members
from checkpoints.store.reader import Reader, Step
from threadfold.edits import APPEND, SPLICE, WHOLE, Edit

OWNER = f"owner__{get_user_model().USERNAME_FIELD}"
_BY_WORKFLOW = ("workflow__thread_id__exact", f"workflow__{OWNER}__exact")


class ReadOnly(admin.ModelAdmin):
    show_full_result_count = False
    ordering = ("-pk",)
    search_help_text = "The whole of a thread_ts, a thread_id or an owner's name."

    class Media:
        css = {"all": ["threadfold/inspector.css"]}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class HeaderAdmin(ReadOnly):
    list_display = (
        "thread_ts",
        "workflow",
        "checkpoint_ns",
        "current_thread",
        "has_blobs",
        "has_legacy",
        "full_size",
    )
    list_filter = ("has_blobs", "has_legacy")
    search_fields = ("thread_ts__exact", *_BY_WORKFLOW)
    fieldsets = (
        (
            None,
            {
                "fields": (
                    "workflow",
                    "checkpoint_ns",
                    "current_thread",
                    "its_parent",
                    "children",
                    "membership",
                )
            },
        ),
        (
            "State",
            {"fields": ("difference_from_parent", "reconstructed_state", "filtered_out", "pending_writes")},
        ),
        ("Storage", {"fields": ("stored_as", "full_size", "metadata", "bookkeeping")}),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).select_related("workflow").defer("body")

    @admin.display(description="Parent")
    def its_parent(self, header: CheckpointHeader) -> str:
        if header.parent_id:
            return link("checkpointheader", header.parent_id, header.parent_ts or "")
        return f"{header.parent_ts} (not stored)" if header.parent_ts else "None"

    def children(self, header: CheckpointHeader) -> str:
        found = (
            header.workflow.headers.filter(parent=header.pk)
            .order_by("thread_ts")
            .values_list("pk", "thread_ts")
        )
        return lines(link("checkpointheader", *child) for child in found)

    def membership(self, header: CheckpointHeader) -> str:
        if header.channel_keys is None:
            return "Unknown (NULL), so nothing is filtered"
        return ", ".join(header.channel_keys) or "No channels"

    @or_damage
    def difference_from_parent(self, header: CheckpointHeader) -> str:
        reader = Reader(header.workflow)
        parent = reader.headers.filter(pk=header.parent_id or 0).first()
        before, state = reader.values(parent) if parent else {}, reader.values(header)
        verbs = {trace.APPEND: "appended", trace.REPLACE: "set"}
        changes = trace.changes_at(Step(header, before, state, {}))
        shown = [
            folded(f"{each.channel}: {verbs[each.step_action]}", each.value, opened=True) for each in changes
        ]
        return lines([*shown, *(f"{channel}: deleted" for channel in before if channel not in state)])

    @or_damage
    def reconstructed_state(self, header: CheckpointHeader) -> str:
        reader = Reader(header.workflow)
        notes = (
            f"{name} is a DeltaChannel: its value is in earlier pending writes."
            for name in header.delta_channels()
        )
        return lines([f"Read from {reader.source(header)}.", channels(reader.values(header)), *notes])

    @admin.display(description="Filtered out by the membership")
    @or_damage
    def filtered_out(self, header: CheckpointHeader) -> str:
        return channels(fold(header, sorted(header.contents.sources.keys() - members(header))))

    @or_damage
    def pending_writes(self, header: CheckpointHeader) -> str:
        writes = Reader(header.workflow).writes([header])[header.pk]
        return lines(
            folded(f"{each.channel}, from task {each.task_path or each.task_id}", each.item)
            for each in writes
        )

    def stored_as(self, header: CheckpointHeader) -> str:
        blobs = header.workflow.blobs.filter(header=header).values_list(
            "pk", "channel", "action", Length("data")
        )
        shown = [
            link(
                "checkpointblob",
                pk,
                f"Blob of {channel}: {CheckpointBlob.Action(action).label.lower()}, {size:,} bytes",
            )
            for pk, channel, action, size in blobs
        ]
        return lines(shown + [link("legacycheckpoint", header.pk, "Legacy checkpoint")] * header.has_legacy)

    @or_damage
    def metadata(self, header: CheckpointHeader) -> str:
        return as_json(plain_fields(header.contents.metadata))

    @or_damage
    def bookkeeping(self, header: CheckpointHeader) -> str:
        return channels(dict(header.contents.fields))


class _DataAdmin(ReadOnly):
    search_fields: ClassVar[tuple[str, ...]] = ("header__thread_ts__exact", *_BY_WORKFLOW)

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return (
            super()
            .get_queryset(request)
            .select_related("workflow")
            .defer("data")
            .annotate(size=Length("data"))
        )

    def checkpoint(self, row: CheckpointBlob | LegacyCheckpoint) -> str:
        name = CheckpointHeader.objects.filter(pk=row.header_id).values_list("thread_ts", flat=True).first()
        return link("checkpointheader", row.header_id, name) if name else "Its header is missing."

    def stored_bytes(self, row: Any) -> str:
        return f"{row.size:,}"

    @or_damage
    def decompressed_bytes(self, row: Any) -> str:
        return f"{len(_opened(row, Payloads.packed)):,} ({codec.NAMES[bytes(row.data)[0]]})"


def _opened(row: Any, read: Any = Payloads.unpacked) -> Any:
    try:
        return read(Payloads(row.workflow_id), row.data)
    except ValueError as error:
        raise BrokenChain(f"This row is damaged: {error}.") from None


class BlobAdmin(_DataAdmin):
    list_display = ("id", "channel", "action", "workflow", "stored_bytes")
    list_filter = ("action",)
    fields = ("workflow", "checkpoint", "channel", "action", "stored_bytes", "decompressed_bytes", "content")

    @or_damage
    def content(self, blob: CheckpointBlob) -> str:
        return as_json(_described(_opened(blob)))


def _described(edit: Edit) -> dict[str, Any]:
    if edit[0] == WHOLE:
        return {"value": plain(edit[1])}
    if edit[0] == APPEND:
        return {"items before": edit[1], "appended": plain(edit[2])}
    if edit[0] == SPLICE:
        kept = "keeps {1} items from position {0}".format
        return {
            "parts": [{"new": plain(part)} if isinstance(part, bytes) else kept(*part) for part in edit[1]]
        }
    changed = {str(plain_item(key)): _described(inner) for key, inner in edit[1].items()}
    return {"changed keys": changed, "removed keys": plain(edit[2])}


class LegacyAdmin(_DataAdmin):
    list_display = ("header_id", "workflow", "stored_bytes")
    fields = ("workflow", "checkpoint", "stored_bytes", "decompressed_bytes", "content")

    @or_damage
    def content(self, row: LegacyCheckpoint) -> str:
        return channels(_opened(row))


class WriteAdmin(_DataAdmin):
    list_display = ("id", "channel", "checkpoint_id", "workflow", "stored_bytes")
    search_fields = _BY_WORKFLOW
    search_help_text = "The whole of a thread_id or an owner's name."
    fields = (
        "workflow",
        "checkpoint_id",
        "idx",
        "channel",
        "stored_bytes",
        "decompressed_bytes",
        "content",
    )

    def checkpoint_id(self, write: CheckpointWrite) -> str:
        return unpack_id(bytes(write.thread_ts))

    @or_damage
    def content(self, write: CheckpointWrite) -> str:
        data = WriteData(*_opened(write))
        return as_json(
            {
                "task": data.task_path,
                "value": plain_item(data.item),
                "triggers": [name for _, name in data.triggers],
            }
        )
