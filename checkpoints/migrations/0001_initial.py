import django.db.models.deletion
from django.db import migrations, models

import checkpoints.encoding.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workflows", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CheckpointHeader",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="headers",
                        to="workflows.workflow",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointheader",
                    ),
                ),
                ("lineage", models.BigIntegerField()),
                ("full_size", models.BigIntegerField(help_text="Bytes of the whole state, serialised.")),
                ("current_thread", models.IntegerField(verbose_name="thread group")),
                ("has_blobs", models.BooleanField()),
                ("has_legacy", models.BooleanField()),
                ("thread_ts", checkpoints.encoding.fields.BytewiseTextField()),
                ("parent_ts", models.TextField(null=True)),
                ("checkpoint_ns", models.TextField()),
                ("channel_keys", models.JSONField(null=True)),
                ("body", models.BinaryField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("workflow", "lineage", "thread_ts"), name="header_address"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="CheckpointBlob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="blobs",
                        to="workflows.workflow",
                    ),
                ),
                (
                    "header",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointheader",
                    ),
                ),
                (
                    "previous",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointheader",
                    ),
                ),
                (
                    "action",
                    models.SmallIntegerField(
                        choices=[
                            (0, "Replace"),
                            (1, "Append"),
                            (2, "Splice"),
                            (3, "Merge"),
                            (4, "Superseded Append"),
                        ]
                    ),
                ),
                ("channel", models.TextField()),
                ("data", models.BinaryField()),
            ],
            options={
                "indexes": [models.Index(fields=["workflow", "header"], name="blob_header")],
            },
        ),
        migrations.CreateModel(
            name="LegacyCheckpoint",
            fields=[
                (
                    "header",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="checkpoints.checkpointheader",
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="legacy_checkpoints",
                        to="workflows.workflow",
                    ),
                ),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="CheckpointWrite",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="writes",
                        to="workflows.workflow",
                    ),
                ),
                ("lineage", models.BigIntegerField()),
                ("idx", models.IntegerField()),
                ("thread_ts", models.BinaryField()),
                ("task_id", models.BinaryField()),
                ("channel", models.TextField()),
                ("data", models.BinaryField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("workflow", "lineage", "thread_ts", "task_id", "idx"), name="write_address"
                    )
                ],
            },
        ),
    ]
