from django.contrib.auth.models import Group
from waffle.models import Flag as FlagRow

from tests.support.api import command
from tests.support.graphs import T, put
from workflows.flags import Flag, is_on

NAME = Flag.INCREMENTAL


def undecided(**fields):
    FlagRow.objects.filter(name=NAME).update(everyone=None, **fields)
    return FlagRow.objects.get(name=NAME)


def test_a_missing_flag_is_on(user):
    FlagRow.objects.all().delete()
    assert is_on(NAME, user.pk)


def test_a_flag_works_for_one_user_until_it_is_deactivated(user, django_user_model):
    other = django_user_model.objects.create_user("bob")
    undecided().users.add(user)
    assert (is_on(NAME, user.pk), is_on(NAME, other.pk)) == (True, False)
    command("waffle_flag", NAME, "--deactivate")
    assert not is_on(NAME, user.pk)


def test_a_flag_works_for_a_group(user):
    group = Group.objects.create(name="pilots")
    undecided().groups.add(group)
    assert not is_on(NAME, user.pk)
    user.groups.add(group)
    assert is_on(NAME, user.pk)


def test_a_percentage_only_grows_and_is_the_same_in_a_request(api, saver):
    chosen = []
    for percent in (20, 60):
        undecided(percent=percent)
        chosen.append({owner for owner in range(100) if is_on(NAME, owner)})
        put(saver, T, {})
        assert (
            api.create().get()["incremental"] == api.thread().get()["incremental"] == is_on(NAME, api.user.pk)
        )
        saver.delete_thread("t")
    assert chosen[0] < chosen[1]
    assert 10 < len(chosen[0]) < 30 < 50 < len(chosen[1]) < 70
