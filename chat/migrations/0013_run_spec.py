import json

from django.db import migrations, models

KINDS = {
    "start": "input",
    "go_on": "continue",
    "continue": "retry",
    "resume": "resume",
    "breakpoint": "resume",
}


def describe_runs(apps, schema_editor):
    """Turn each run's stored input into the description that the engine reads."""
    runs = apps.get_model("chat", "Run").objects.using(schema_editor.connection.alias)
    for pk, agent, stored in runs.values_list("pk", "workflow__agent", "spec").iterator(500):
        old = json.loads(stored)
        spec = {"kind": KINDS[old["kind"]], "graph": agent, "context": old.get("runtime_context") or {}}
        if old["kind"] == "start":
            spec["input"] = {}
        elif old["kind"] == "resume":
            spec["resume"] = old["resume"]
        elif old["kind"] == "breakpoint":
            attached = {"additional_context": old["context"]} if old["context"] else {}
            message = {"type": "human", "content": old["content"], "additional_kwargs": attached}
            spec["update"] = {"messages": [message]}
        runs.filter(pk=pk).update(spec=json.dumps(spec))


def forget_runs(apps, schema_editor):
    """The earlier code cannot read these rows. The checkpoints that the runs wrote stay."""
    apps.get_model("chat", "Run").objects.using(schema_editor.connection.alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [("chat", "0012_temporary_thread")]

    operations = [
        migrations.RemoveConstraint("run", "one_active_run"),
        migrations.RenameField("run", "graph_input", "spec"),
        migrations.RemoveField("run", "tools_in_flight"),
        migrations.RemoveField("run", "answers_used"),
        migrations.AddField("run", "enqueued", models.BooleanField(default=False, db_default=False)),
        migrations.AddField("run", "error_type", models.TextField(blank=True, default="", db_default="")),
        migrations.AddConstraint(
            "run",
            models.UniqueConstraint(
                fields=["workflow"],
                condition=models.Q(status__in=["queued", "running"], enqueued=False),
                name="one_active_run",
            ),
        ),
        migrations.RunPython(describe_runs, forget_runs),
    ]
