import re

import django.db.models.deletion
from django.db import migrations, models

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_TITLE_OR_NAME = re.compile(rf" \({_QUOTED}\)|, {_QUOTED}")


def remove_titles(apps, schema_editor):
    """A place used to be a text that quoted a title. It is now a text and the id of a workflow."""
    for upload in apps.get_model("chat", "Upload").objects.all():
        for places in upload.summary.get("note_places", {}).values():
            places[:] = [[_TITLE_OR_NAME.sub("", place), None] for place in places]
        upload.save(update_fields=["summary"])


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0008_store_item"),
        ("workflows", "0004_flags_for_superusers"),
    ]

    operations = [
        migrations.CreateModel(
            name="DeletedMessages",
            fields=[
                (
                    "workflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="workflows.workflow",
                    ),
                ),
                ("marks", models.JSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="upload",
            name="added",
            field=models.ManyToManyField(related_name="+", to="workflows.workflow"),
        ),
        migrations.AddField(
            model_name="upload",
            name="conversations",
            field=models.ManyToManyField(related_name="+", to="workflows.workflow"),
        ),
        migrations.RunPython(remove_titles, migrations.RunPython.noop),
    ]
