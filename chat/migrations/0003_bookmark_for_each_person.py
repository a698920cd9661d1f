"""A bookmark belongs to a person. Those that exist become their workflow's owner's."""

from django.conf import settings
from django.db import migrations, models

_TO_OWNERS = """
INSERT INTO chat_personalbookmark (workflow_id, user_id, head_ts, newest_ts)
SELECT old.workflow_id, workflow.owner_id, old.head_ts, old.newest_ts
FROM chat_bookmark AS old JOIN workflows_workflow AS workflow ON workflow.id = old.workflow_id
"""


class Migration(migrations.Migration):
    dependencies = [("chat", "0002_run_draft"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    # The primary key changes, so the rows move to a new table, which then takes the old one's name.
    operations = [
        migrations.CreateModel(
            name="PersonalBookmark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("workflow", models.ForeignKey("workflows.workflow", models.CASCADE, db_index=False)),
                (
                    "user",
                    models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+"),
                ),
                ("head_ts", models.TextField()),
                ("newest_ts", models.TextField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=["workflow", "user"], name="one_bookmark_each")
                ]
            },
        ),
        migrations.RunSQL(_TO_OWNERS, migrations.RunSQL.noop),
        migrations.DeleteModel("Bookmark"),
        migrations.RenameModel("PersonalBookmark", "Bookmark"),
    ]
