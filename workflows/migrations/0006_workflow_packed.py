from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("workflows", "0005_arrival_and_secrets")]

    operations = [
        migrations.AddField(
            "workflow", "packed", models.BooleanField(db_default=False, default=False, editable=False)
        )
    ]
