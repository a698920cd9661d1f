"""What the admin refuses, or warns of."""

import threading
from contextlib import suppress

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.db import DatabaseError, connection
from waffle.models import Flag as FlagRow

from checkpoints.models import CheckpointBlob, CheckpointHeader
from checkpoints.savers import DjangoSaver
from tests.support.api import eventually, set_flag
from tests.support.graphs import echo, say
from threadfold.errors import ThreadfoldError
from workflows.flags import Flag, is_on

FLAGS = "/admin/waffle/flag/"


def test_staff_who_may_only_view_have_no_action_that_changes_anything(permissions, client):
    staff = User.objects.create_user("staff", is_staff=True)
    staff.user_permissions.set(Permission.objects.filter(codename__startswith="view_"))
    client.force_login(staff)
    request = client.get("/admin/").wsgi_request
    offered = {name for each in admin.site._registry.values() for name in each.get_actions(request)}  # noqa: SLF001
    assert offered == {"verify_checkpoints"}


@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_user_is_deleted_while_their_agents_write(user, admin_client, in_bulk):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time")
    graph, stop = echo.compile(DjangoSaver(owner=user)), threading.Event()

    def write(name):
        while not stop.is_set():
            with suppress(ThreadfoldError, DatabaseError):
                say(graph, "Hi", {"configurable": {"thread_id": name}})

    writers = [threading.Thread(target=write, args=[name]) for name in "abc"]
    for writer in writers:
        writer.start()
    try:
        eventually(lambda: CheckpointHeader.objects.count() > 10)
        chosen = {"action": "delete_selected", "_selected_action": user.pk} if in_bulk else {}
        address = "/admin/auth/user/" + ("" if in_bulk else f"{user.pk}/delete/")
        assert admin_client.post(address, {"post": "yes", **chosen}).status_code == 302
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    assert not User.objects.filter(pk=user.pk).exists()
    assert not CheckpointBlob.objects.exists()


def test_a_flag_is_neither_deleted_nor_renamed(user, admin_client):
    set_flag(Flag.CLARIFICATION, False)
    flag, other = FlagRow.objects.get(name=Flag.CLARIFICATION), FlagRow.objects.create(name="theirs")
    answer = admin_client.post(
        FLAGS, {"action": "delete_individually", "_selected_action": flag.pk}, follow=True
    )
    assert "Nothing was deleted" in answer.text
    assert admin_client.post(f"{FLAGS}{flag.pk}/delete/", {"post": "yes"}).status_code == 403
    admin_client.post(f"{FLAGS}{flag.pk}/change/", {"name": "renamed", "everyone": "false"})
    assert not is_on(Flag.CLARIFICATION, user.pk)
    admin_client.post(FLAGS, {"action": "delete_individually", "_selected_action": other.pk})
    assert not FlagRow.objects.filter(name="theirs").exists()


def test_a_setting_of_a_flag_applies_or_is_warned_of(user, admin_user, admin_client):
    def save(**fields):
        address = f"{FLAGS}{FlagRow.objects.get(name=Flag.READ_API).pk}/change/"
        return admin_client.post(address, fields, follow=True).text

    assert "Everyone is No, so these have no effect: Users." in save(everyone="false", users=user.pk)
    assert "no effect" not in save(everyone="unknown", superusers="on")
    assert [is_on(Flag.READ_API, each.pk) for each in (admin_user, user)] == [True, False]


def test_the_users_of_a_flag_are_searched_by_name(user, admin_client):
    address = f"{FLAGS}{FlagRow.objects.get(name=Flag.READ_API).pk}/change/"
    assert "admin-autocomplete" in admin_client.get(address).text
    asked = {"app_label": "waffle", "model_name": "flag", "field_name": "users", "term": "ada"}
    assert admin_client.get("/admin/autocomplete/", asked).json()["results"] == [
        {"id": str(user.pk), "text": "ada"}
    ]
    assert "“ada” is not a valid value" in admin_client.post(address, {"users": "ada"}).text


@pytest.mark.parametrize("way", ["delete", "bulk", "password", "is_superuser", "is_staff", "is_active"])
def test_the_last_superuser_stays(user, admin_user, admin_client, way):
    own = f"/admin/auth/user/{admin_user.pk}/"
    kept = dict.fromkeys({"is_superuser", "is_staff", "is_active"} - {way}, "on")
    address, body = {
        "delete": (own + "delete/", {"post": "yes"}),
        "bulk": (
            "/admin/auth/user/",
            {"action": "delete_selected", "_selected_action": admin_user.pk, "post": "yes"},
        ),
        "password": (own + "password/", {"usable_password": "false", "unset-password": "1"}),
    }.get(
        way,
        (
            own + "change/",
            {"username": "admin", "date_joined_0": "2025-01-01", "date_joined_1": "0:00", **kept},
        ),
    )
    assert "Nobody could manage the site" in admin_client.post(address, body).text
    assert admin_client.get("/admin/auth/user/").status_code == 200
    User.objects.filter(pk=user.pk).update(is_superuser=True, is_staff=True)
    assert admin_client.post(address, body).status_code == 302
