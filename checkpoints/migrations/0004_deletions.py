from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("checkpoints", "0003_archives"),
    ]

    operations = [
        migrations.CreateModel(
            name="Deletion",
            fields=[
                ("thread", models.BigIntegerField(primary_key=True, serialize=False)),
                ("hashes", models.BinaryField()),
                ("deleted_at", models.DateTimeField(db_index=True)),
            ],
        ),
    ]
