import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("checkpoints", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Strand",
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
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="strands",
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
                        to="chat.strand",
                    ),
                ),
                ("fork_depth", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="MessageNode",
            fields=[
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
                    "write",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointwrite",
                    ),
                ),
                ("digest", models.BigIntegerField()),
                ("position", models.IntegerField()),
                ("depth", models.IntegerField()),
                (
                    "strand",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="nodes",
                        to="chat.strand",
                    ),
                ),
                (
                    "resume",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointheader",
                    ),
                ),
                ("key", models.BigIntegerField()),
                ("ident", models.BigIntegerField()),
                ("role", models.SmallIntegerField(choices=[(0, "Other"), (1, "User"), (2, "Agent")])),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "strand", "depth", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="MessageRevision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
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
                    "write",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointwrite",
                    ),
                ),
                ("digest", models.BigIntegerField()),
                ("position", models.IntegerField()),
                ("depth", models.IntegerField()),
                (
                    "strand",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="revisions",
                        to="chat.strand",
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
                        to="chat.messagerevision",
                    ),
                ),
                ("branch_depth", models.IntegerField()),
                ("asks", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="Tip",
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
                    "strand",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tips",
                        to="chat.strand",
                    ),
                ),
                (
                    "revision",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="chat.messagerevision",
                    ),
                ),
                (
                    "resume",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="checkpoints.checkpointheader",
                    ),
                ),
                ("depth", models.IntegerField()),
                ("added", models.IntegerField()),
                ("asking", models.BooleanField()),
            ],
            options={
                "indexes": [models.Index(fields=["strand", "depth"], name="tip_address")],
            },
        ),
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                (
                    "workflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="workflows.workflow",
                    ),
                ),
                ("head_ts", models.TextField()),
                ("newest_ts", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="workflows.workflow",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("graph_input", models.TextField()),
                ("start_ts", models.TextField()),
                ("head_ts", models.TextField()),
                ("paused", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("heartbeat_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "indexes": [models.Index(fields=["workflow", "created_at"], name="run_workflow")],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("status__in", ["queued", "running"])),
                        fields=("workflow",),
                        name="one_active_run",
                    )
                ],
            },
        ),
    ]
