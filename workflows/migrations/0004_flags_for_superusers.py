from django.conf import settings
from django.db import migrations
from django.db.models import Q


def _untick_superusers(apps, schema_editor):
    """Waffle ticks Superusers on a new flag. That had no effect until now, so it must not start to."""
    model = apps.get_model(getattr(settings, "WAFFLE_FLAG_MODEL", "waffle.Flag"))
    ours = Q(name__startswith="duo_workflow_") | Q(name__startswith="dw_read_blobs_")
    ours |= Q(name="duo_chat_clarification_question_tool")
    model.objects.using(schema_editor.connection.alias).filter(ours).update(superusers=False)


class Migration(migrations.Migration):
    dependencies = [("workflows", "0003_sharing_and_search")]
    operations = [migrations.RunPython(_untick_superusers, migrations.RunPython.noop)]
