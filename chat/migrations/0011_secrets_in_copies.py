"""Take the secrets of a graph's config out of the copies that "Continue a copy" has made."""

from contextlib import suppress
from datetime import timedelta

from django.db import migrations

from checkpoints.encoding import codec
from checkpoints.encoding.json import date_in, json_item, plain_item
from workflows.secrets import is_secret, without_secrets

_KEYED_BY_GRAPH_NAMES = ("parents", "counters_since_delta_snapshot")
_CLOCK_SKEW = timedelta(minutes=5)


def remove_secrets(apps, schema_editor):
    database = schema_editor.connection.alias
    headers = apps.get_model("checkpoints", "CheckpointHeader").objects.using(database)
    hosted = apps.get_model("workflows", "Workflow").objects.using(database).filter(external=False)
    for workflow in hosted.only("owner", "title", "created_at").iterator():
        is_copy = None
        for header in headers.filter(workflow=workflow.pk).order_by("pk").only("thread_ts", "body"):
            with suppress(ValueError):  # a damaged header is for `verify` to name
                fields, metadata, sources = codec.decode(header.body)
                written_at, kept = date_in(fields.get("ts")), _without_secrets(metadata)
                # What was written after the copy was made is its owner's own.
                if kept == metadata or (written_at and written_at >= workflow.created_at):
                    continue
                if is_copy is None:
                    is_copy = _is_copy(workflow, header, written_at, headers)
                if is_copy:
                    headers.filter(pk=header.pk).update(body=codec.encode([fields, kept, sources]))


def _is_copy(workflow, header, written_at, headers):
    """Nothing marks a copy. It may have been renamed, and its original may have been deleted."""
    originals = headers.filter(thread_ts=header.thread_ts, pk__lt=header.pk)
    return (
        workflow.title.endswith(" (copy)")
        or bool(written_at and written_at < workflow.created_at - _CLOCK_SKEW)
        or originals.exclude(workflow__owner=workflow.owner_id).exists()
    )


def _without_secrets(metadata):
    kept = {key: item for key, item in metadata.items() if not is_secret(key)}
    for key in kept.keys() - set(_KEYED_BY_GRAPH_NAMES):
        value = plain_item(kept[key])
        if without_secrets(value) != value:
            kept[key] = json_item(without_secrets(value))
    return kept


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0010_assistants_end_users_events"),
        ("checkpoints", "0002_chunks"),
        ("workflows", "0005_arrival_and_secrets"),
    ]

    operations = [migrations.RunPython(remove_secrets, migrations.RunPython.noop)]
