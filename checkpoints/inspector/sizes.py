"""How much space things take."""

from typing import NamedTuple

from django.apps import apps
from django.db.models import Sum
from django.db.models.functions import Length

from workflows.db import connections, statements
from workflows.models import Workflow

SQLITE_SIZE = (
    "SELECT (page_count - freelist_count) * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


class Sizes(NamedTuple):
    """Bytes of data, without the database's own overhead."""

    headers: int
    blobs: int
    legacy: int
    writes: int
    full_snapshots: int

    @property
    def stored(self) -> int:
        return self.headers + self.blobs + self.legacy


def workflow_sizes(workflow: Workflow) -> Sizes:
    headers = workflow.headers.aggregate(
        stored=Sum(Length("body"), default=0), full=Sum("full_size", default=0)
    )
    tables = (workflow.blobs, workflow.legacy_checkpoints, workflow.writes)
    blobs, legacy, writes = (rows.aggregate(size=Sum(Length("data"), default=0))["size"] for rows in tables)
    return Sizes(headers["stored"], blobs, legacy, writes, headers["full"])


def database_size() -> int:
    """Bytes in use on disk, indexes included."""
    if connections.is_postgres():
        tables = [model._meta.db_table for model in apps.get_models() if model._meta.managed]
        sql = "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(%s::text[]) name"
        return int(statements.query(sql, [tables])[0][0])
    return int(statements.query(SQLITE_SIZE)[0][0])
