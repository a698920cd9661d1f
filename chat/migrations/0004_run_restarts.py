from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0003_bookmark_for_each_person"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="answers_used",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="restarts",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="tools_in_flight",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
