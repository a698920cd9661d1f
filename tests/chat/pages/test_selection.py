"""Deleting several conversations together, and undoing an import."""

import html
import re

import pytest

from chat.models import Upload
from chat.pages import list_filters
from tests.support.api import Api
from tests.support.pages import words_of
from workflows.models import Share, Workflow
from workflows.search.finding import Found

DELETE = "/workflows/delete/"


@pytest.fixture
def bob(user, django_user_model):
    """He shares everything with the user."""
    other = Api(django_user_model.objects.create_user("bob"))
    Share.objects.create(owner=other.user, user=user)
    return other


def confirm(browser, question):
    return browser.post(
        DELETE, {"ids": re.search(r'name="ids" value="([^"]*)"', question.text)[1]}, follow=True
    )


def address_of(response, words):
    return html.unescape(re.search(rf'href="([^"]+)">(<svg.*</svg>)?{words}', response.text)[1])


def left():
    return sorted(Workflow.objects.values_list("title", flat=True))


def test_ticked_conversations_are_deleted_only_after_asking(browser, api):
    one, two, _ = (api.create(title=title) for title in ("One", "Two", "Three"))
    question = browser.get(DELETE, {"id": [one.id, two.id]})
    assert "Delete 2 conversations?" in question.text
    assert len(left()) == 3
    assert "2 conversations were deleted." in confirm(browser, question).text
    assert confirm(browser, question).status_code == 200  # the second half of a double click
    assert left() == ["Three"]


def test_all_that_match_covers_every_page_but_not_a_later_arrival(browser, api, bob):
    for _ in range(55):
        Workflow.objects.create(owner=api.user, title="Refund")
    api.create(title="Other")
    bob.create(title="Refund of Bob")
    question = browser.get(address_of(browser.get("/?q=refund&page=2"), "Delete all that match"))
    assert "Delete 55 conversations?" in question.text
    api.create(title="Refund, later")
    confirm(browser, question)
    assert left() == ["Other", "Refund of Bob", "Refund, later"]


def test_another_persons_conversation_is_neither_named_nor_deleted(browser, bob):
    theirs = bob.create(title="Of Bob")
    assert "Nothing to delete" in browser.get(DELETE, {"id": theirs.id}).text
    browser.post(DELETE, {"ids": theirs.id})
    assert left() == ["Of Bob"]


@pytest.mark.parametrize("query", ["id=x", f"id={2**70}", "all=1&status=asleep", "all=1&upload=0"])
def test_a_bad_selection_is_refused(browser, api, query):
    api.create(title="Mine")
    assert browser.get(f"{DELETE}?{query}").status_code == 400


def test_all_that_match_is_refused_while_the_search_is_behind(browser, monkeypatch):
    monkeypatch.setattr(list_filters.finding, "find", lambda workflows, *_: Found(workflows, unindexed=1))
    assert browser.get(DELETE, {"all": 1, "q": "refund"}).status_code == 409


def test_a_report_shows_its_own_conversations_and_removes_those_that_it_added(browser, api):
    added, known, _ = (api.create(title=title).id for title in ("Added", "Known", "Unrelated"))
    upload = Upload.objects.create(owner=api.user, name="export.zip", status="finished")
    upload.conversations.set([added, known])
    upload.added.set([added])
    report = browser.get(f"/imports/{upload.pk}/")
    listed = words_of(browser.get(address_of(report, "Show the conversations")))
    assert [title in listed for title in ("Added", "Known", "Unrelated")] == [True, True, False]
    confirm(browser, browser.get(address_of(report, "Remove the one that it added")))
    assert left() == ["Known", "Unrelated"]
    assert "Remove" not in browser.get(f"/imports/{upload.pk}/").text


def test_another_persons_import_filters_nothing_into_view(browser, bob):
    upload = Upload.objects.create(owner=bob.user, name="private.zip")
    upload.conversations.set([bob.create(title="Of Bob").id])
    shown = browser.get("/", {"upload": upload.pk, "shared": "true"}).text
    assert ("Of Bob" in shown, "private.zip" in shown) == (False, False)
