"""The index of words: rows of `SearchWords`, under a GIN index on PostgreSQL and an FTS5 table on SQLite.

PostgreSQL keeps its index itself. The FTS5 table holds no copy of the rows, so it is told of each change.
"""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from django.db import transaction
from django.db.models.expressions import RawSQL
from django.db.models.signals import post_delete, post_migrate, post_save
from django.dispatch import receiver

from workflows.db import connections, statements
from workflows.db.batches import batches
from workflows.db.erasure import erase_deleted_data
from workflows.models import SearchWords
from workflows.search import front_coding
from workflows.search.words import matches_longer_words

MOST_WORDS = 500_000  # distinct ones of a workflow. An update holds them all in memory.
# Small rows fill a page well, and a new word rewrites little.
_WORDS_PER_ROW = 200
_MOST_ROWS_IN_ORDER = 5
_FTS = "workflows_searchwords_fts"
_HOLDING_POSTGRES = (
    "SELECT workflow_id FROM workflows_searchwords WHERE threadfold_words(packed) @@ %s::tsquery"
)
_HOLDING_SQLITE = f"""
SELECT workflow_id FROM {_FTS} JOIN workflows_searchwords ON id = {_FTS}.rowid WHERE {_FTS} MATCH %s
"""


def holding(words: Collection[str]) -> RawSQL:
    """A subquery for the ids of the workflows that have all these folded words."""
    if connections.is_postgres():
        select, whole, beginning = _HOLDING_POSTGRES, "'{}'", "'{}':*"
    else:
        select, whole, beginning = _HOLDING_SQLITE, '"{}"', '"{}"*'
    patterns = [(beginning if matches_longer_words(word) else whole).format(word) for word in words]
    # OFFSET keeps PostgreSQL from unpacking each workflow's rows in turn, in place of using the index.
    fence = " OFFSET 0" if connections.is_postgres() else ""
    return RawSQL(" INTERSECT ".join([select] * len(patterns)) + fence, patterns)


def store(workflow_id: int, words: set[str], *, replace: bool) -> None:
    """Add words to a workflow's. With `replace`, it keeps no others. Call it with the workflow locked."""
    rows = list(SearchWords.objects.filter(workflow=workflow_id).order_by("pk"))
    known = {word for row in rows for word in front_coding.decode(row.packed)}
    if replace and not known <= words:
        erase(workflow_id)
        rows, known = [], set()
    new = sorted(_needed(words | known) - known) if len(known) < MOST_WORDS else []
    if new and rows and len(last := front_coding.decode(rows[-1].packed)) + len(new) <= _WORDS_PER_ROW:
        _rewrite(rows[-1], [*last, *new])
        return
    for batch in _in_rows(new):
        SearchWords.objects.create(workflow_id=workflow_id, packed=front_coding.encode(batch))


def erase(workflow_id: int) -> None:
    """Remove a workflow's words, and leave no trace of them in any table."""
    deleted, _ = SearchWords.objects.filter(workflow=workflow_id).delete()
    if deleted:
        compact()


def compact() -> None:
    """Merge FTS5's segments. It deletes a word by writing it down once more, and only this drops both."""
    if not connections.is_postgres():
        with connections.write_transaction():
            statements.query(f"INSERT INTO {_FTS} ({_FTS}) VALUES ('optimize')")
            erase_deleted_data()


def _needed(words: set[str]) -> set[str]:
    """A search for `book` finds `booked`, so the shorter word need not be kept beside the longer."""
    return {
        word
        for word, following in pairwise([*sorted(words), ""])
        if not (following.startswith(word) and matches_longer_words(word))
    }


def _in_rows(ordered: list[str]) -> list[list[str]]:
    """Neighbours pack best. But GIN leaves its pages half empty when many words come in order.

    So a long list is dealt out like cards, which for 2,000 words makes the GIN index a third smaller.
    """
    rows = math.ceil(len(ordered) / _WORDS_PER_ROW)
    if rows <= _MOST_ROWS_IN_ORDER:
        return list(batches(ordered, _WORDS_PER_ROW))
    return [ordered[first::rows] for first in range(rows)]


def _rewrite(row: SearchWords, words: list[str]) -> None:
    _remove_from_fts(row)
    row.packed = front_coding.encode(words)
    row.save(update_fields=["packed"])


@receiver(post_save, sender=SearchWords)
def _add_to_fts(*, instance: SearchWords, **_: Any) -> None:
    """As a receiver, it also sees the rows of `loaddata`."""
    if not connections.is_postgres():
        statements.query(f"INSERT INTO {_FTS} (rowid, words) VALUES (%s, %s)", _fts_row(instance))


def _remove_from_fts(row: SearchWords) -> None:
    if not connections.is_postgres():
        statements.query(
            f"INSERT INTO {_FTS} ({_FTS}, rowid, words) VALUES ('delete', %s, %s)", _fts_row(row)
        )


def _fts_row(row: SearchWords) -> tuple[int, str]:
    return row.pk, " ".join(front_coding.decode(row.packed))


@receiver(post_delete, sender=SearchWords)
def _on_delete(*, instance: SearchWords, **_: Any) -> None:
    _remove_from_fts(instance)
    transaction.on_commit(compact, robust=True)  # of many in one transaction, only the first has work


@receiver(post_migrate)
def _on_flush(*, app_config: Any, **_: Any) -> None:
    """`flush` empties only the tables of models, and then sends this signal."""
    connection = connections.current()
    if app_config.name != "workflows" or connection.vendor != "sqlite":
        return
    if _FTS in connection.introspection.table_names() and not SearchWords.objects.exists():
        statements.query(f"INSERT INTO {_FTS} ({_FTS}) VALUES ('delete-all')")
