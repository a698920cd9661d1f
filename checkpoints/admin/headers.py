"""A checkpoint's page: who wrote it, what changed, and its state."""

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_safe

from checkpoints.admin.rows import BY_WORKFLOW, ReadOnly
from checkpoints.admin.showing import (
    as_json,
    change,
    channels,
    folded,
    lines,
    link,
    or_damage,
    subgraph_links,
)
from checkpoints.encoding.json import plain_fields
from checkpoints.inspector.lineages import caller
from checkpoints.inspector.states import LazyState
from checkpoints.inspector.steps import Step, read_step, read_steps
from checkpoints.inspector.tasks import tasks_from
from checkpoints.models import CheckpointBlob, CheckpointHeader
from checkpoints.store.fold import fold, members
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain
from workflows.refusals import error_body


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
    search_fields = ("thread_ts__exact", *BY_WORKFLOW)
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
                    "called_from",
                    "membership",
                )
            },
        ),
        (
            "State",
            {"fields": ("written_by", "difference_from_parent", "reconstructed_state", "filtered_out")},
        ),
        ("The next step", {"fields": ("next_tasks", "pending_writes")}),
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
    def called_from(self, header: CheckpointHeader) -> str:
        outer = caller(Reader(header.workflow), header)
        return link("checkpointheader", outer.pk, outer.thread_ts) if outer else "None"

    @or_damage
    def written_by(self, header: CheckpointHeader) -> str:
        reader, step = _step(header)
        return lines(filter(None, [step.makers, *subgraph_links(reader, step.subgraphs, header)]))

    @or_damage
    def difference_from_parent(self, header: CheckpointHeader) -> str:
        step, _ = read_step(Reader(header.workflow), header)
        return lines(change(channel, found) for channel, found in step.changes.items())

    @or_damage
    def reconstructed_state(self, header: CheckpointHeader) -> str:
        reader = Reader(header.workflow)
        state = LazyState(reader, header)
        derived = {
            f"{name}, derived from its writes": value for name, value in state.values(state.derived).items()
        }
        download = reverse("admin:checkpoints_checkpointheader_state", args=[header.pk])
        return lines(
            [
                format_html(
                    'Read from {}. <a href="{}">Download all of it</a>', reader.source(header), download
                ),
                channels({**derived, **state.values(state.stored)}),
            ]
        )

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_safe(self.download_state))
        return [path("<int:pk>/state/", view, name="checkpoints_checkpointheader_state"), *super().get_urls()]

    def download_state(self, request: HttpRequest, pk: int) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        header = get_object_or_404(CheckpointHeader, pk=pk)
        try:
            state = LazyState(Reader(header.workflow), header)
            values = plain_fields(state.values([*state.derived, *state.stored]))
        except BrokenChain as error:
            return JsonResponse(error_body(error), status=error.status)
        return JsonResponse(
            values, headers={"Content-Disposition": f'attachment; filename="state-{pk}.json"'}
        )

    @admin.display(description="Filtered out by the membership")
    @or_damage
    def filtered_out(self, header: CheckpointHeader) -> str:
        return channels(fold(header, sorted(header.contents.sources.keys() - members(header))))

    @admin.display(description="Tasks that start from here")
    @or_damage
    def next_tasks(self, header: CheckpointHeader) -> str:
        reader, step = _step(header)
        told = [task.label + (f" failed: {task.error}" if task.error else "") for task in step.next_tasks]
        return lines([*told, *subgraph_links(reader, step.next_subgraphs)])

    @admin.display(description="Their pending writes")
    @or_damage
    def pending_writes(self, header: CheckpointHeader) -> str:
        reader = Reader(header.workflow)
        writes = reader.writes([header])[header.pk]
        nodes = {task.id: task.label for task in tasks_from(reader, header, writes)}
        return lines(
            folded(f"{each.channel}, for the next step, by {nodes.get(each.task_id, 'no node')}", each.item)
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


def _step(header: CheckpointHeader) -> tuple[Reader, Step]:
    reader = Reader(header.workflow)
    return reader, read_steps(reader, [header])[0]
