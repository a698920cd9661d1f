"""A checkpoint's page: who wrote it, what changed, and its state."""

import re
from typing import Any

from django.contrib import admin
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_safe

from checkpoints.admin.rows import BY_WORKFLOW, ReadOnly
from checkpoints.admin.showing import as_json, channels, lines, link, or_damage, storable_page, subgraph_links
from checkpoints.admin.terms import LABELS
from checkpoints.encoding.json import plain_fields
from checkpoints.inspector.drawing import values
from checkpoints.inspector.drawing.step import Links, draw
from checkpoints.inspector.lineages import caller
from checkpoints.inspector.steps import read_steps
from checkpoints.internals.names import is_control
from checkpoints.models import CheckpointBlob, CheckpointHeader
from checkpoints.store.fold import fold, members
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain, NotFound
from workflows.refusals import error_body

_PLACE = ("workflow", "thread_ts", "checkpoint_ns", "its_parent", "children", "called_from", "subgraphs")
_STORAGE = ("stored_as", "full_size", "current_thread", "membership", "filtered_out")
_REST = ("metadata", "pending_writes", "control_channels", "other_fields")


class HeaderAdmin(ReadOnly):
    change_form_template = "admin/checkpoints/header.html"
    terms = ("Checkpoint header", "Workflow", "Thread group", "Blob", "Legacy checkpoint", "Packed")
    list_display = ("checkpoint_id", "workflow", "namespace", "current_thread", "has_blobs", "has_legacy")
    list_filter = ("has_blobs", "has_legacy")
    search_fields = ("thread_ts__exact", *BY_WORKFLOW)
    fieldsets = (
        (None, {"fields": _PLACE}),
        ("The rest of the checkpoint", {"fields": _REST}),
        ("Storage", {"fields": _STORAGE}),
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).select_related("workflow").defer("body")

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        header, skip = kwargs["obj"], re.fullmatch("[0-9]{1,9}", request.GET.get("skip", ""))
        links = Links(_values_of(header), differences="?skip={}".format)
        try:
            context["drawing"] = draw(Reader(header.workflow), header, links, int(skip[0]) if skip else 0)
        except BrokenChain as error:
            context["damage"] = error
        return storable_page(super().render_change_form(request, context, *args, **kwargs))

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_safe(self.value_view))
        return [path("<int:pk>/value/", view, name="checkpoints_checkpointheader_value"), *super().get_urls()]

    def value_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        header, form = get_object_or_404(CheckpointHeader, pk=pk), values.ValueForm(request.GET)
        if not form.is_valid():
            raise BadRequest(form.errors.as_text())
        reader, query = Reader(header.workflow), form.cleaned_data
        try:
            if query["download"]:
                return values.download(reader, header, query)
            shown = values.contents(reader, header, query, _values_of(header))
        except (BrokenChain, NotFound) as error:
            return JsonResponse(error_body(error), status=error.status)
        context = {**self.admin_site.each_context(request), "title": shown.label, "header": header}
        return storable_page(
            TemplateResponse(request, "admin/checkpoints/value.html", {**context, "fold": shown})
        )

    @admin.display(description=LABELS["thread_ts"], ordering="thread_ts")
    def checkpoint_id(self, header: CheckpointHeader) -> str:
        return header.thread_ts

    @admin.display(ordering="checkpoint_ns")
    def namespace(self, header: CheckpointHeader) -> str:
        return header.checkpoint_ns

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
    def subgraphs(self, header: CheckpointHeader) -> str:
        """Those that made this checkpoint, and those that start from it."""
        reader = Reader(header.workflow)
        [step] = read_steps(reader, [header])
        made, started = (
            subgraph_links(reader, step.subgraphs, header),
            subgraph_links(reader, step.next_subgraphs),
        )
        return lines([*made, *(format_html("{}, which starts from here", each) for each in started)])

    @or_damage
    def filtered_out(self, header: CheckpointHeader) -> str:
        return channels(fold(header, sorted(header.contents.sources.keys() - members(header))))

    @or_damage
    def control_channels(self, header: CheckpointHeader) -> str:
        return channels(
            Reader(header.workflow).values(header, list(filter(is_control, header.channel_keys or ())))
        )

    @or_damage
    def pending_writes(self, header: CheckpointHeader) -> str:
        writes = Reader(header.workflow).writes([header])[header.pk]
        return lines(link("checkpointwrite", row_id, write.channel) for write, row_id in writes.items())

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
        return as_json(plain_fields(header.metadata))

    @or_damage
    def other_fields(self, header: CheckpointHeader) -> str:
        return channels(dict(header.contents.fields))


def _values_of(header: CheckpointHeader) -> values.Address:
    name = "admin:checkpoints_checkpointheader_value"
    return lambda **query: reverse(name, args=[header.pk], query=query)
