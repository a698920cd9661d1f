from django.conf import settings
from django.db import migrations

_FLAG_MODEL = getattr(settings, "WAFFLE_FLAG_MODEL", "waffle.Flag")
_NAMES = [
    "duo_workflow_incremental_checkpoints",
    "duo_workflow_write_incremental_only",
    "duo_workflow_read_incremental_checkpoints",
    "dw_read_blobs_api",
    "dw_read_blobs_trace",
    "dw_read_blobs_graphql",
    "dw_read_blobs_notifications",
    "duo_chat_clarification_question_tool",
]


def _create_flags(apps, schema_editor):
    flags = apps.get_model(_FLAG_MODEL).objects.using(schema_editor.connection.alias)
    for name in _NAMES:
        flags.get_or_create(name=name, defaults={"everyone": True})


class Migration(migrations.Migration):
    dependencies = [
        ("workflows", "0001_initial"),
        ("waffle", "0004_update_everyone_nullbooleanfield"),
        migrations.swappable_dependency(_FLAG_MODEL),
    ]
    operations = [migrations.RunPython(_create_flags, migrations.RunPython.noop)]
