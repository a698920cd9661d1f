import django.db.models.deletion
from django.db import migrations, models

import checkpoints.encoding.fields


class Migration(migrations.Migration):
    dependencies = [
        ("checkpoints", "0002_chunks"),
        ("workflows", "0006_workflow_packed"),
    ]

    operations = [
        migrations.CreateModel(
            name="ArchivePart",
            fields=[
                (
                    "row_bytes",
                    models.BigIntegerField(help_text="Bytes of data that the rows took in their tables."),
                ),
                ("full_size", models.BigIntegerField(help_text="Bytes of the whole states, serialised.")),
                ("highest_id", models.BigIntegerField(help_text="The highest row id of any table.")),
                ("number", models.IntegerField()),
                ("checkpoints", models.IntegerField()),
                ("oldest_ts", checkpoints.encoding.fields.BytewiseTextField(null=True)),
                ("newest_ts", checkpoints.encoding.fields.BytewiseTextField(null=True)),
                ("data", models.BinaryField()),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workflow", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="archive_parts",
                        to="workflows.workflow",
                    ),
                ),
            ],
        ),
    ]
