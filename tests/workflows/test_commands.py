from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.test import Client
from django.utils import timezone
from knox.models import AuthToken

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
        if model.objects.exists()
    ]


def test_an_unknown_workflow_is_named(user):
    with pytest.raises(CommandError, match="id 999999"):
        command("verify", 999_999)


def test_the_migrations_match_the_models(user):
    assert "No changes" in command("makemigrations", "--check", "--dry-run")
