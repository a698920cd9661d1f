import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.test import Client
from django.utils import timezone
from knox.models import AuthToken

from checkpoints.models import Deletion
from tests.support.api import command
from workflows.models import Workflow


def status_with(token):
    return Client().get("/api/v1/workflows/", headers={"Authorization": f"Bearer {token}"}).status_code


def test_a_token_is_printed_alone_stored_hashed_and_does_not_expire(user):
    with pytest.raises(CommandError, match="no user named 'bob'"):
        command("token", "bob")
    [token] = command("token", "bob", "--create").splitlines()
    assert [status_with(each) for each in (token, token[:-1], "é")] == [200, 401, 401]
    assert AuthToken.objects.get().expiry is None
    assert token not in str(AuthToken.objects.values())


def test_a_token_expires_if_asked_to(user):
    token = command("token", "ada", "--expires", 2).strip()
    assert status_with(token) == 200
    AuthToken.objects.update(expiry=AuthToken.objects.get().expiry - timedelta(days=2))
    assert status_with(token) == 401


def test_prune_deletes_idle_workflows_and_all_their_rows(api):
    old, recent = api.create(), api.create()
    old.say("Help me choose")
    Workflow.objects.filter(pk=old.id).update(updated_at=timezone.now() - timedelta(days=31))
    assert "Would delete 1 " in command("prune", "--older-than", 30, "--dry-run")
    assert Workflow.objects.count() == 2
    assert "Deleted 1 " in command("prune", "--older-than", 30)
    assert Workflow.objects.get().pk == recent.id
    assert not [
        model
        for app in ("checkpoints", "chat")
        for model in apps.get_app_config(app).get_models()
        if model.objects.exists() and model is not Deletion  # it holds only hashes
    ]


def test_an_unknown_workflow_is_named(user):
    with pytest.raises(CommandError, match="id 999999"):
        command("verify", 999_999)


def test_the_migrations_match_the_models(user):
    assert "No changes" in command("makemigrations", "--check", "--dry-run")


def test_prune_counts_an_import_as_activity(api, tmp_path):
    chat = {"id": "t", "created_at": "2023-01-01T00:00:00Z", "messages": [{"role": "user", "content": "Hi"}]}
    (tmp_path / "old.json").write_text(json.dumps(chat))
    command("import_transcripts", tmp_path / "old.json", "--user", "ada")
    assert "Deleted 0 " in command("prune", "--older-than", 90)
    assert api.thread().get()["updated_at"].startswith("2023-01-01")
    Workflow.objects.update(imported_at=timezone.now() - timedelta(days=91))
    assert "Deleted 1 " in command("prune", "--older-than", 90)


@pytest.mark.slow
def test_an_empty_database_is_named_and_left_empty(tmp_path):
    database = tmp_path / "empty.sqlite3"
    database.touch()
    env = {**os.environ, "THREADFOLD_HOME": str(tmp_path), "DATABASE_URL": f"sqlite:///{database}"}
    for _ in range(2):
        ended = subprocess.run(
            [sys.executable, "manage.py", "verify"], env=env, capture_output=True, text=True, check=False
        )
        assert (ended.returncode, f"{database} is empty" in ended.stderr) == (1, True)
