"""How much space things take."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.apps import apps
from django.contrib.auth import get_user_model
from django.db.models import Sum
from django.db.models.functions import Length
from django.template.defaultfilters import filesizeformat

from checkpoints.models import (
    ArchivePart,
    CheckpointBlob,
    CheckpointChunk,
    CheckpointHeader,
    CheckpointWrite,
    LegacyCheckpoint,
)
from workflows.db import connections, statements
from workflows.models import Workflow

SQLITE_SIZE = (
    "SELECT (page_count - freelist_count) * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_SUMS: dict[Any, dict[str, Sum]] = {
    CheckpointHeader: {"headers": Sum(Length("body")), "full_snapshots": Sum("full_size")},
    CheckpointBlob: {"blobs": Sum(Length("data"))},
    LegacyCheckpoint: {"legacy": Sum(Length("data"))},
    CheckpointWrite: {"writes": Sum(Length("data"))},
    CheckpointChunk: {"chunks": Sum(Length("data"))},
    ArchivePart: {
        "archives": Sum(Length("data")),
        "archived_rows": Sum("row_bytes"),
        "full_snapshots": Sum("full_size"),
    },
}


class Sizes(NamedTuple):
    """Bytes of data, without the database's own overhead."""

    headers: int = 0
    blobs: int = 0
    legacy: int = 0
    writes: int = 0
    chunks: int = 0  # shared by blobs and pending writes
    archives: int = 0  # of packed workflows, with their pending writes
    archived_rows: int = 0  # what the rows in those archives took before
    full_snapshots: int = 0  # what the states would take if each were stored whole

    @property
    def stored(self) -> int:
        """What the states take. Pending writes are apart, since full snapshots would need them too."""
        return self.headers + self.blobs + self.legacy + self.chunks + self.archives

    @property
    def total(self) -> int:
        return self.stored + self.writes

    @property
    def saving(self) -> str:
        """The states as stored, against full snapshots, in words and to two digits."""
        if not (self.stored and self.full_snapshots):
            return ""
        low, high = sorted((self.stored, self.full_snapshots))
        times = float(f"{high / low:.2g}")
        if times == 1:
            return "the same size"
        return f"{times:,.{1 if times < 10 else 0}f}× {'smaller' if low == self.stored else 'larger'}"


class Storage(NamedTuple):
    """The whole installation. The lists hold the largest, by `Sizes.total`."""

    sizes: Sizes
    on_disk: int
    packed: int  # how many workflows
    workflows: list[tuple[Workflow, Sizes]]
    owners: list[tuple[Any, Sizes]]


def workflow_sizes(workflow: Workflow) -> Sizes:
    return _sum(_by_workflow(workflow=workflow).values())


def checkpoint_count(workflows: Iterable[Workflow]) -> int:
    """It counts those in archives too, and unpacks nothing."""
    archived = ArchivePart.objects.filter(workflow__in=workflows).aggregate(
        count=Sum("checkpoints", default=0)
    )
    return int(CheckpointHeader.objects.filter(workflow__in=workflows).count() + archived["count"])


def archived_branches(workflows: Iterable[Workflow]) -> dict[int, int]:
    """By id, how many branches each of the packed ones among these workflows has."""
    parts = ArchivePart.objects.filter(workflow__in=workflows)
    return dict(parts.values_list("workflow").annotate(Sum("branches")))


def in_units(count: int) -> str:
    """A number of bytes, for a terminal."""
    return filesizeformat(count).replace("\N{NO-BREAK SPACE}", " ")


def storage(largest: int) -> Storage:
    """It reads the length of every row."""
    by_workflow = _by_workflow()
    owned = defaultdict(list)
    for pk, owner_id in Workflow.objects.values_list("pk", "owner"):
        if pk in by_workflow:
            owned[owner_id].append(by_workflow[pk])
    by_owner = {owner_id: _sum(sizes) for owner_id, sizes in owned.items()}
    return Storage(
        _sum(by_workflow.values()),
        database_size(),
        Workflow.objects.filter(packed=True).count(),
        _largest(by_workflow, Workflow.objects.select_related("owner"), largest),
        _largest(by_owner, get_user_model()._default_manager, largest),
    )


def database_size() -> int:
    """Bytes in use on disk, indexes included."""
    if connections.is_postgres():
        tables = [model._meta.db_table for model in apps.get_models() if model._meta.managed]
        sql = "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(%s::text[]) name"
        return int(statements.query(sql, [tables])[0][0])
    return int(statements.query(SQLITE_SIZE)[0][0])


def _by_workflow(**only: Any) -> dict[int, Sizes]:
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for model, sums in _SUMS.items():
        for row in model.objects.filter(**only).values("workflow").annotate(**sums):
            found[row.pop("workflow")].update(row)
    return {pk: Sizes(**sums) for pk, sums in found.items()}


def _sum(sizes: Iterable[Sizes]) -> Sizes:
    return Sizes(*map(sum, zip(*sizes, strict=True)))


def _largest(sizes: dict[Any, Sizes], rows: Any, count: int) -> list[tuple[Any, Sizes]]:
    pks = sorted(sizes, key=lambda pk: sizes[pk].total, reverse=True)[:count]
    found = rows.in_bulk(pks)
    return [(found[pk], sizes[pk]) for pk in pks if pk in found]
