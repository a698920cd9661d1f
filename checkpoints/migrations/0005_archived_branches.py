from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("checkpoints", "0004_deletions"),
    ]

    operations = [
        migrations.AddField(
            model_name="archivepart",
            name="branches",
            field=models.IntegerField(db_default=0),
        ),
    ]
