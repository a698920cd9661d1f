import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("checkpoints", "0001_initial"),
        ("workflows", "0002_flags"),
    ]

    operations = [
        migrations.AddField(
            model_name="checkpointheader",
            name="thread_given",
            field=models.BooleanField(help_text="Whether the writer named the thread group.", null=True),
        ),
        migrations.CreateModel(
            name="CheckpointChunk",
            fields=[
                ("number", models.IntegerField()),
                ("digest", models.BinaryField()),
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
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="workflows.workflow",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("digest", "workflow"), name="chunk_digest")],
            },
        ),
    ]
