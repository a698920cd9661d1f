"""Record when a workflow was imported. Take secrets out of the search index, and add titles to it."""

from datetime import timedelta

from django.db import migrations, models
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from workflows.search import words
from workflows.secrets import without_secrets

_CLOCK_SKEW = timedelta(minutes=1)


def mark_imports(apps, schema_editor):
    """An imported workflow is dated before the database was made, or before a workflow with a smaller id.

    Nothing says when it arrived, so it counts as arriving now.
    """
    workflows = apps.get_model("workflows", "Workflow").objects.using(schema_editor.connection.alias)
    applied = MigrationRecorder(schema_editor.connection).migration_qs.filter(app="workflows")
    now = timezone.now()
    latest = min(applied.values_list("applied", flat=True), default=now)
    for pk, created_at in list(workflows.order_by("pk").values_list("pk", "created_at")):
        if created_at < latest - _CLOCK_SKEW:
            workflows.filter(pk=pk).update(imported_at=now)
        latest = max(latest, min(created_at, now))


def update_index(apps, schema_editor):
    states = apps.get_model("workflows", "SearchState").objects.using(schema_editor.connection.alias)
    for pk, config, title in states.values_list("pk", "config", "title").iterator():
        states.filter(pk=pk).update(config=without_secrets(config), folded_title=words.spaced(title))


class Migration(migrations.Migration):
    dependencies = [("workflows", "0004_flags_for_superusers")]

    operations = [
        migrations.AddField("workflow", "imported_at", models.DateTimeField(editable=False, null=True)),
        migrations.AddField("searchstate", "folded_title", models.TextField(db_default="", default="")),
        migrations.RunPython(mark_imports, migrations.RunPython.noop),
        migrations.RunPython(update_index, migrations.RunPython.noop),
    ]
