import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models
from knox.settings import knox_settings

# The index over `SearchWords`. `workflows.search.front_coding` describes what the function unpacks.
CREATE_INDEX = {
    "postgresql": [
        """
        CREATE FUNCTION threadfold_words(packed text) RETURNS tsvector
        LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
        DECLARE
            part text[];
            word text := '';
            words text[] := '{}';
        BEGIN
            FOR part IN SELECT regexp_matches(packed COLLATE "C", '([A-Z])([^A-Z]*)', 'g') LOOP
                word := left(word, ascii(part[1]) - ascii('A')) || part[2];
                words := array_append(words, word);
            END LOOP;
            RETURN array_to_tsvector(words);
        END $$
        """,
        # With a list of pending entries, each search would scan that list, and it would take more space.
        "CREATE INDEX search_words ON workflows_searchwords USING gin (threadfold_words(packed)) "
        "WITH (fastupdate = off)",
        # Told that a word is common, the planner would unpack every row in place of using the index.
        "ALTER INDEX search_words ALTER COLUMN 1 SET STATISTICS 0",
    ],
    "sqlite": [
        "CREATE VIRTUAL TABLE workflows_searchwords_fts "
        "USING fts5(words, content='', detail=none, columnsize=0, tokenize=ascii)"
    ],
}
DROP_INDEX = {
    "postgresql": ["DROP FUNCTION threadfold_words CASCADE"],
    "sqlite": ["DROP TABLE workflows_searchwords_fts"],
}


def for_this_database(statements):
    def run(apps, schema_editor):
        for statement in statements[schema_editor.connection.vendor]:
            schema_editor.execute(statement, None)

    return run


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("knox", "0009_extend_authtoken_field"),
        ("workflows", "0002_flags"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SearchState",
            fields=[
                (
                    "workflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="search_state",
                        serialize=False,
                        to="workflows.workflow",
                    ),
                ),
                ("write_count", models.BigIntegerField()),
                ("generation", models.BigIntegerField()),
                ("updated_at", models.DateTimeField()),
                ("last_checkpoint", models.BigIntegerField()),
                ("title", models.TextField()),
                ("config", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="TokenDetails",
            fields=[
                (
                    "token",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="details",
                        serialize=False,
                        to=knox_settings.TOKEN_MODEL,
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100)),
                ("last_used_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="workflow",
            name="external",
            field=models.BooleanField(
                blank=True,
                help_text="Whether its agent runs elsewhere. Unknown until it has an agent or a checkpoint.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="workflow",
            name="metadata",
            field=models.JSONField(db_default={}, default=dict, editable=False),
        ),
        migrations.CreateModel(
            name="SearchWords",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("packed", models.TextField()),
                (
                    "workflow",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="workflows.workflow"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "group",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="threadfold_shares",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shares",
                        to="workflows.workflow",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("user", None), ("group", None), _connector="XOR"),
                        name="share_with_user_or_group",
                    )
                ],
            },
        ),
        migrations.RunPython(for_this_database(CREATE_INDEX), for_this_database(DROP_INDEX)),
    ]
