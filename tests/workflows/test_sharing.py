import pytest
from django.contrib.auth.models import Group

from chat.models.sdk import EndUser
from checkpoints.savers import DjangoSaver
from tests.support.api import Api, said
from workflows import access
from workflows.models import Share


@pytest.fixture
def bob(user, django_user_model):
    return Api(django_user_model.objects.create_user("bob"))


def shared_ids(api, **query):
    return {each["id"] for each in api.get("workflows/", shared="true", **query)["results"]}


def test_one_workflow_is_shared_until_the_share_ends(api, bob):
    shown, hidden = api.create(thread_id="t"), api.create()
    shown.put("1", None, {"messages": said("hello")})
    share = api.call("POST", "shares/", {"workflow": shown.id, "user": "bob"}, 201)
    assert share.items() >= {"workflow": shown.id, "user": "bob", "group": None}.items()
    assert api.call("POST", "shares/", {"workflow": shown.id, "user": "bob"}, 200) == share
    assert api.get("shares/")["results"] == api.get("shares/", workflow=shown.id)["results"] == [share]
    assert api.get("shares/", workflow=hidden.id)["results"] == bob.get("shares/")["results"] == []

    assert shared_ids(bob) == shared_ids(bob, q="hello") == {shown.id}
    assert bob.get("workflows/")["results"] == bob.get("workflows/", q="hello")["results"] == []
    assert bob.get(shown.path)["owner"] == "ada"
    assert bob.call("PATCH", shown.path, {"title": "Mine"}, 403)["code"] == "read_only"
    bob.call("POST", "shares/", {"workflow": shown.id, "user": "ada"}, 403)
    bob.call("POST", "shares/", {"workflow": hidden.id, "user": "ada"}, 404)
    bob.get(hidden.path, 404)
    assert DjangoSaver(bob.user).get_tuple({"configurable": {"thread_id": "t"}}) is None

    api.call("DELETE", f"shares/{share['id']}/", status=204)
    api.call("DELETE", f"shares/{share['id']}/", status=404)
    bob.get(shown.path, 404)


def test_a_group_reads_all_of_an_owner_for_as_long_as_one_is_in_it(api, bob):
    team = Group.objects.create(name="Support team")
    team.user_set.add(api.user, bob.user)
    earlier = api.create()
    api.call("POST", "shares/", {"group": "Support team"}, 201)
    later = api.create()
    bob.create()
    assert shared_ids(bob) == {earlier.id, later.id}
    assert shared_ids(api) == set()

    type(bob.user).objects.filter(pk=bob.user.pk).update(is_active=False)
    assert not access.can_read(bob.user.pk, later.id)
    bob.user.save()
    assert access.can_read(bob.user.pk, later.id)
    team.user_set.remove(bob.user)
    assert not access.can_read(bob.user.pk, later.id)


def test_a_share_that_is_unclear_is_refused_and_names_the_field(api, bob):
    for body, field in [
        ({}, "user"),
        ({"user": "bob", "group": "team"}, "user"),
        ({"user": "nobody"}, "user"),
        ({"user": "ada"}, "user"),
        ({"user": "\0"}, "user"),
        ({"group": "bob"}, "group"),
        ({"user": "bob", "workflow": "first"}, "workflow"),
        ({"user": "bob", "workflow": ""}, "workflow"),
        ({"user": "bob", "workflow_id": 1}, "workflow_id"),
    ]:
        assert list(api.call("POST", "shares/", body, 400)["fields"]) == [field], body
    for missing in (0, 10**30, -(10**30)):
        api.call("POST", "shares/", {"user": "bob", "workflow": missing}, 404)
    assert not Share.objects.exists()


def test_names_are_found_whatever_their_letter_case(api, django_user_model):
    for name in ("Émile", "Bob", "BOB"):
        django_user_model.objects.create_user(name)
    Group.objects.create(name="Support team")
    assert api.call("POST", "shares/", {"user": "émILE"}, 201)["user"] == "Émile"
    assert api.call("POST", "shares/", {"group": "support TEAM"}, 201)["group"] == "Support team"
    assert api.call("POST", "shares/", {"user": "BOB"}, 201)["user"] == "BOB"
    assert "exact capitals" in api.call("POST", "shares/", {"user": "bob"}, 400)["detail"]


def test_an_end_user_is_not_shared_with(api, bob):
    EndUser.objects.create(account=bob.user, identity="bob")
    assert "no user named" in api.call("POST", "shares/", {"user": "bob"}, 400)["detail"]
