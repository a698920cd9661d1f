"""Messages are now told apart by their images and files too, and the tree counts their tokens.

A tree is derived from checkpoints, so each is only marked here. Its next reader rebuilds it.
"""

from django.db import migrations, models


def mark_trees_stale(apps, schema_editor):
    workflows = apps.get_model("workflows", "Workflow").objects.using(schema_editor.connection.alias)
    workflows.exclude(message_channel="").update(index_stale=True)


class Migration(migrations.Migration):
    dependencies = [("chat", "0004_run_restarts")]

    operations = [
        migrations.AddField("messagenode", "tokens", models.IntegerField(db_default=0)),
        migrations.AddField("messagerevision", "tokens", models.IntegerField(db_default=0)),
        migrations.RunPython(mark_trees_stale, migrations.RunPython.noop),
    ]
