"""Keeping new rows from taking the ids that are inside archives, since unpacking restores those.

`loaddata` resets each sequence to the largest id in its table, and so does a migration that rebuilds a
table on SQLite. Neither sees into archives.
"""

from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.db.models.signals import post_migrate, post_save
from django.dispatch import receiver

from checkpoints.models import ArchivePart
from checkpoints.packing import tables
from workflows.db import connections, statements

_RAISE_SEQUENCE = """
SELECT setval(name, %(highest)s) FROM pg_get_serial_sequence(%(table)s, 'id') name
WHERE coalesce(pg_sequence_last_value(name), 0) < %(highest)s
"""
_ADD_SQLITE_SEQUENCE = """
INSERT INTO sqlite_sequence SELECT %(table)s, 0 WHERE %(table)s NOT IN (SELECT name FROM sqlite_sequence)
"""
_RAISE_SQLITE_SEQUENCE = "UPDATE sqlite_sequence SET seq = max(seq, %(highest)s) WHERE name = %(table)s"


def _reserve_ids(highest: int) -> None:
    """Make sure that no new row gets an id up to `highest`."""
    for table in (model._meta.db_table for model in tables.models() if model._meta.auto_field):
        params = {"table": table, "highest": highest}
        if connections.is_postgres():
            statements.query(_RAISE_SEQUENCE, params)
        else:
            statements.query(_ADD_SQLITE_SEQUENCE, params)
            statements.query(_RAISE_SQLITE_SEQUENCE, params)


@receiver(post_save, sender=ArchivePart)
def _on_loaddata(*, instance: ArchivePart, raw: bool, **_: Any) -> None:
    if raw:  # `loaddata` resets the sequences just before it commits
        transaction.on_commit(partial(_reserve_ids, instance.highest_id))


@receiver(post_migrate)
def _on_migrate(*, app_config: Any, **_: Any) -> None:
    if app_config.name != "checkpoints":
        return
    has_table = ArchivePart._meta.db_table in connections.current().introspection.table_names()
    if has_table and (highest := ArchivePart.objects.aggregate(id=Max("highest_id"))["id"]):
        _reserve_ids(highest)
