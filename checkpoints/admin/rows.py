"""Read-only pages for blobs, legacy checkpoints and pending writes."""

from typing import Any, ClassVar

from django.contrib import admin
from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse

from checkpoints.admin.showing import as_json, channels, link, or_damage
from checkpoints.admin.terms import ExplainedForm, glossary
from checkpoints.encoding import codec
from checkpoints.encoding.fields import unpack_id
from checkpoints.encoding.json import plain, plain_item
from checkpoints.encoding.pending import WriteData
from checkpoints.models import CheckpointBlob, CheckpointHeader, CheckpointWrite, LegacyCheckpoint
from checkpoints.store.chunks.reading import Payloads
from threadfold.edits import APPEND, SPLICE, WHOLE, Edit
from threadfold.errors import BrokenChain

OWNER = f"owner__{get_user_model().USERNAME_FIELD}"
BY_WORKFLOW = ("workflow__thread_id__exact", f"workflow__{OWNER}__exact")


class Explained(admin.ModelAdmin):
    """Its list explains the `terms`, and its fields have a line of help."""

    form = ExplainedForm
    change_list_template = "admin/checkpoints/list.html"
    terms: ClassVar[tuple[str, ...]] = ("Workflow",)

    class Media:
        css = {"all": ["threadfold/inspector.css"]}

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"terms": glossary(*self.terms), **(extra_context or {})})

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class ReadOnly(Explained):
    show_full_result_count = False
    ordering = ("-pk",)
    search_help_text = "The whole of a checkpoint id, a thread id or an owner's name."

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet, search_term: str
    ) -> tuple[QuerySet, bool]:
        """Django would cut a `thread_id` into words, unless it is in quotes."""
        escaped = search_term.strip().replace("\\", "\\\\").replace('"', '\\"')
        return super().get_search_results(request, queryset, escaped and f'"{escaped}"')

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class _DataAdmin(ReadOnly):
    search_fields: ClassVar[tuple[str, ...]] = ("header__thread_ts__exact", *BY_WORKFLOW)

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
    terms = ("Blob", "Workflow", "Packed")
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
    terms = ("Legacy checkpoint", "Workflow", "Packed")
    list_display = ("header_id", "workflow", "stored_bytes")
    fields = ("workflow", "checkpoint", "stored_bytes", "decompressed_bytes", "content")

    @or_damage
    def content(self, row: LegacyCheckpoint) -> str:
        return channels(_opened(row))


class WriteAdmin(_DataAdmin):
    terms = ("Workflow", "Packed")
    list_display = ("id", "channel", "checkpoint_id", "workflow", "stored_bytes")
    search_fields = BY_WORKFLOW
    search_help_text = "The whole of a thread id or an owner's name."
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
