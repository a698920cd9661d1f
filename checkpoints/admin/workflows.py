"""A workflow's page: its sizes, and its checkpoints as a tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from checkpoints.admin.rows import OWNER, Explained
from checkpoints.admin.showing import storable_page, subgraph_links
from checkpoints.admin.terms import glossary
from checkpoints.inspector.lineages import caller
from checkpoints.inspector.sizes import checkpoint_count, workflow_sizes
from checkpoints.inspector.steps import Step, read_steps
from checkpoints.inspector.verify import verify
from checkpoints.models import CheckpointHeader
from checkpoints.store.listing import workflows_holding
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain
from workflows.consistency import consistent_read
from workflows.limits import storable
from workflows.models import Workflow

_PER_PAGE = 200
_MOST_FAULTS = 20
_TERMS = ("Checkpoint header", "Blob", "Chunk", "Legacy checkpoint", "Full snapshots", "Thread group")
_VIEW = "checkpoints.view_checkpointheader"


class WorkflowAdmin(Explained):
    terms = ("Workflow", "Packed")
    change_form_template = "admin/checkpoints/workflow.html"
    list_display = ("id", "name", "owner", "agent", "status", "packed", "updated_at")
    list_display_links = ("id", "name")
    list_select_related = ("owner",)
    list_filter = ("status", "incremental", "packed", "updated_at")
    search_fields = ("title", "thread_id", OWNER)
    search_help_text = "A part of a title, a thread id or an owner's name, or the whole of a checkpoint id."
    ordering = ("-id",)
    actions = ("verify_checkpoints",)
    readonly_fields = ("owner", "thread_id", "agent", "external", "status", "incremental", "packed")
    fields = ("title", *readonly_fields)

    def name(self, workflow: Workflow) -> str:
        return str(workflow)

    def has_inspect_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(_VIEW)

    def save_model(self, request: HttpRequest, obj: Workflow, form: Any, change: bool) -> None:
        obj.set_fields(title=obj.title)  # saving the row whole could undo a write that came meanwhile

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet, search_term: str
    ) -> tuple[QuerySet, bool]:
        found, _ = super().get_search_results(request, queryset, search_term)
        if search_term:
            found |= queryset.filter(pk__in=workflows_holding(storable(search_term.strip())))
        return found, False

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would load and list every row of every workflow."""
        counts = {"workflows": len(objs), "checkpoints": checkpoint_count(objs)}
        return [str(workflow) for workflow in objs[:_PER_PAGE]], counts, set(), []

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet) -> None:
        for workflow in queryset:
            workflow.delete()

    @admin.action(description="Verify selected workflows", permissions=["inspect"])
    def verify_checkpoints(self, request: HttpRequest, queryset: QuerySet) -> None:
        faults = (f"Workflow {workflow.pk}: {fault}" for workflow in queryset for fault in verify(workflow))
        shown = list(islice(faults, _MOST_FAULTS))
        for fault in shown:
            self.message_user(request, fault, messages.ERROR)
        if not shown:
            self.message_user(request, "Every checkpoint can be read.")

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if self.has_inspect_permission(request):
            workflow, number = kwargs["obj"], request.GET.get("page")
            if number or not workflow.packed:  # a look at its size must not unpack it
                try:
                    context |= consistent_read(workflow, partial(_page_of_tree, workflow, number))
                except BrokenChain as error:
                    context["damage"] = error
            context |= {"sizes": workflow_sizes(workflow), "terms": glossary(*_TERMS)}
        return storable_page(super().render_change_form(request, context, *args, **kwargs))


def _page_of_tree(workflow: Workflow, number: str | None) -> dict[str, Any]:
    page = Paginator(_tree(workflow), _PER_PAGE).get_page(number)
    return {"page": page, "rows": list(_rows(workflow, page))}


def _tree(workflow: Workflow) -> list[tuple[int, int, bool]]:
    """Each header's id, its indent, and whether it begins a side branch. The largest subtree goes on."""
    links = dict(workflow.headers.order_by("checkpoint_ns", "thread_ts").values_list("pk", "parent"))
    children: dict[int | None, list[int]] = defaultdict(list)
    sizes: dict[int | None, int] = defaultdict(int)
    for pk, parent in links.items():
        children[parent if parent in links else None].append(pk)
    for pk in sorted(links, reverse=True):
        sizes[links[pk]] += sizes[pk] + 1
    rows, waiting = [], [(pk, 0, False) for pk in reversed(children[None])]
    while waiting:
        rows.append(waiting.pop())
        pk, indent, _ = rows[-1]
        by_size = sorted(children[pk], key=sizes.__getitem__, reverse=True)
        waiting += [(child, indent + (n > 0), n > 0) for n, child in enumerate(by_size)]
    return rows


def _rows(workflow: Workflow, places: Sequence[tuple[int, int, bool]]) -> Iterator[dict[str, Any]]:
    reader = Reader(workflow)
    headers = reader.headers.in_bulk([pk for pk, *_ in places])
    steps = _readable_steps(reader, [headers[pk] for pk, *_ in places if pk in headers])
    lineage = None
    for pk, indent, forks in places:
        if header := headers.get(pk):
            step, begins, lineage = steps.get(pk), header.lineage != lineage, header.lineage
            yield {
                "header": header,
                "rails": "│ " * (indent - forks) + "├─" * forks + "●",
                "step": step,
                "caller": step and begins and caller(reader, header),
                "subgraphs": step and subgraph_links(reader, step.subgraphs, header),
            }


def _readable_steps(reader: Reader, headers: list[CheckpointHeader]) -> dict[int, Step]:
    """By header id. A damaged checkpoint is left out, and does not take the others with it."""
    try:
        return {step.header.pk: step for step in read_steps(reader, headers)}
    except BrokenChain:
        if len(headers) == 1:
            return {}
        middle = len(headers) // 2
        return _readable_steps(reader, headers[:middle]) | _readable_steps(reader, headers[middle:])
