"""Work out which of the workflows that exist have an agent that runs elsewhere."""

from contextlib import suppress

from django.db import migrations

from checkpoints.encoding import codec
from checkpoints.encoding.json import plain_item
from threadfold.values import NONE


def mark_external(apps, schema_editor):
    database = schema_editor.connection.alias
    unknown = apps.get_model("workflows", "Workflow").objects.using(database).filter(external=None)
    headers = apps.get_model("checkpoints", "CheckpointHeader").objects.using(database)
    unknown.exclude(agent="chat").update(external=False)  # someone has chosen its agent
    for workflow in unknown.only("pk").iterator():
        if first := headers.filter(workflow=workflow.pk, lineage=0).order_by("pk").first():
            unknown.filter(pk=workflow.pk).update(external=not _written_here(first, workflow))


def _written_here(header, workflow):
    """Whether a turn or an import of transcripts wrote a workflow's first checkpoint."""
    with suppress(ValueError):  # a damaged header is for `verify` to name
        fields, metadata, _ = codec.decode(header.body)
        # The server's own checkpoints have only messages, and have run no node.
        if (
            plain_item(metadata.get("source", NONE)) == "update"
            and plain_item(fields.get("versions_seen", NONE)) == {}
            and header.channel_keys in ([], ["messages"])
            and plain_item(metadata.get("step", NONE)) != -2  # LangGraph's stand-in for a missing root
        ):
            return True
        # After pruning, the first one that is left can be any that a run wrote.
        return plain_item(metadata.get("run_id", NONE)) in [str(run.pk) for run in workflow.runs.only("pk")]
    return False


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0006_upload"),
        ("checkpoints", "0001_initial"),
        ("workflows", "0003_sharing_and_search"),
    ]

    operations = [migrations.RunPython(mark_external, migrations.RunPython.noop)]
