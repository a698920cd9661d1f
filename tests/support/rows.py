"""Every row of every table, decoded."""

import json

from django.apps import apps
from django.db import connection

from checkpoints.encoding import codec
from checkpoints.models import ArchivePart, CheckpointChunk
from checkpoints.packing import archive
from checkpoints.store.chunks.reading import Payloads
from workflows.models import SearchWords
from workflows.search import front_coding


def all_rows():
    return {
        model: sorted(model.objects.values(), key=repr)
        for model in apps.get_models()
        if model._meta.managed and model._meta.app_label != "knox"  # a token notes its last use
    }


def tables_with(word):
    """The names of the models, and of other tables, that have the word in a row, in any case."""
    return {table for table, rows in _other_tables() if word.lower() in repr(rows).lower()} | {
        model.__name__
        for model, rows in all_rows().items()
        for row in rows
        for column, value in row.items()
        if word.lower().encode() in _decoded(model, row, column, value).lower()
    }


def _other_tables():
    """Such as those of SQLite's full-text index."""
    known = {model._meta.db_table for model in apps.get_models()}
    known.add("workflows_searchwords_fts")  # a virtual table, whose bytes are in others
    with connection.cursor() as cursor:
        for table in set(connection.introspection.table_names()) - known:
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            yield table, cursor.fetchall()


def _decoded(model, row, column, value):
    if model is SearchWords and column == "packed":
        return " ".join(front_coding.decode(value)).encode()
    if not isinstance(value, bytes | memoryview):
        return json.dumps(value, default=str, ensure_ascii=False).encode()
    if column not in ("data", "body"):
        return bytes(value)
    if model is ArchivePart:
        return repr(archive.decode(bytes(value))).encode()
    if model is CheckpointChunk:
        content = codec.from_row(bytes(value))
        return content if isinstance(content, bytes) else b""  # a group lists other chunks
    return Payloads(row["workflow_id"]).packed(bytes(value))
