"""What a conversation's page offers, and to whom."""

import cProfile
import html
import re
import threading

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.test import Client

from chat.messages.message import LEFT_OUT
from chat.models import Bookmark, Run
from chat.pages import conversation
from chat.transcripts.demo import approval
from chat.transcripts.formats.openai import parse
from chat.transcripts.importer import import_transcript
from tests.support import graphs
from tests.support.api import said
from tests.support.graphs import say
from workflows.models import Share, Workflow


@pytest.fixture
def reader(user, django_user_model):
    bob = django_user_model.objects.create_user("bob")
    Share.objects.create(owner=user, user=bob)
    client = Client()
    client.force_login(bob)
    return client


@pytest.fixture
def forked(api):
    thread = api.create()
    thread.put("1", None, {"messages": said("start")})
    thread.put("2", "1", {"messages": said("start", "older")})
    thread.put("3", "2", {"messages": said("start", "older", "its end")})
    thread.put("4", "1", {"messages": said("start", "newer")})
    return f"/workflows/{thread.id}/"


def shown(response):
    return re.findall(r'data-message-id="([^"]+)"', response.text)


def posts_to(response):
    """Where the forms that have a button to press go."""
    forms = re.findall(r'method="post" action="([^"]+)"(.*?)</form>', response.text, re.DOTALL)
    usable = {action for action, inside in forms if re.search(r"<button(?![^>]* disabled)", inside)}
    return usable - {"/accounts/logout/", "/workflows/new/"}


def test_a_visit_to_an_earlier_point_remembers_the_whole_branch(browser, forked):
    assert shown(browser.get(forked, {"head": "2"})) == ["start", "older"]
    assert shown(browser.get(forked)) == ["start", "older", "its end"]


@pytest.mark.parametrize("query", [{}, {"head": "1", "follow": 1}], ids=["newest", "following"])
def test_a_branch_that_grows_while_its_page_is_drawn_is_still_followed(browser, api, monkeypatch, query):
    thread, window = api.create(), conversation.window
    thread.put("1", None, {"messages": said("start")})

    def grow_then_draw(*given, **options):
        thread.put("2", "1", {"messages": said("start", "news")})
        return window(*given, **options)

    monkeypatch.setattr(conversation, "window", grow_then_draw)
    [refresh] = re.findall(r'data-refresh="([^"]+)"', browser.get(f"/{thread.path}", query).text)
    assert shown(browser.get(html.unescape(refresh))) == ["start", "news"]


def test_each_person_has_a_remembered_branch(browser, reader, forked):
    reader.get(forked, {"head": "3"})
    assert shown(browser.get(forked))[-1] == "newer"
    browser.get(forked, {"head": "4"})
    assert shown(reader.get(forked))[-1] == "its end"


def test_the_upgrade_gives_each_bookmark_to_its_owner(api):
    workflow_id = api.create().id
    MigrationExecutor(connection).migrate([("chat", "0002_run_draft")])
    try:
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO chat_bookmark VALUES (%s, 'head', 'newest')", [workflow_id])
    finally:
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
    rows = Bookmark.objects.values_list("workflow", "user", "head_ts", "newest_ts")
    assert list(rows) == [(workflow_id, api.user.pk, "head", "newest")]


def test_a_reader_is_offered_no_change(browser, reader, api):
    thread = api.create()
    thread.say("Help me choose")
    path = f"/workflows/{thread.id}/"
    assert f"{path}send/" in posts_to(browser.get(path))
    page = reader.get(path)
    assert "Help me choose" in page.text
    assert "ada shares this conversation" in page.text
    assert posts_to(page) == {f"{path}copy/"}
    assert "Delete" not in page.text


def test_an_external_workflow_offers_a_copy_in_place_of_any_turn(browser, api, saver):
    say(graphs.echo.compile(saver), "Say 1")
    path = f"/workflows/{api.thread().id}/"
    assert posts_to(browser.get(path)) == {f"{path}settings/", f"{path}copy/"}


def test_only_a_reply_offers_regenerate(browser, api):
    thread = api.create(agent="chat")
    call = {"role": "assistant", "tool_calls": [{"id": "c", "name": "f", "args": {}}]}
    result = {"role": "tool", "tool_call_id": "c", "content": "42"}
    question, reply = said("question", "reply")
    thread.put("1", None, {"messages": [question, call, result, reply]})
    text = browser.get(f"/workflows/{thread.id}/").text
    assert re.findall(r'value="([^"]+)"><svg.*>Regenerate<', text) == ["reply"]


def test_a_failed_regenerate_shows_its_cause_until_it_is_tried_again(browser, api, provider):
    provider.replies += [["First."], 400]
    thread = api.create()
    thread.say("Hello")
    failed = thread.say(replace_message_id=thread.message("First.")["message_id"])
    path = f"/workflows/{thread.id}/"
    for query in ({"run": failed["run_id"]}, {"head": failed["head"]}):
        assert "HTTP 400" in browser.get(path, query).text
    thread.post(f"runs/{failed['run_id']}/retry/", {}, 200, wait="true")
    assert Run.objects.filter(status="succeeded").count() == 2
    assert "HTTP 400" not in browser.get(path, {"head": failed["head"]}).text


def test_a_branch_is_not_compared_with_itself(browser, forked, api):
    assert (
        "Both branches have the same first message"
        in browser.get(f"{forked}compare/", {"a": "3", "b": "4"}).text
    )
    assert "same branch twice" in browser.get(f"{forked}compare/", {"a": "3", "b": "3"}).text
    single = api.create()
    single.put("1", None, {"messages": said("alone")})
    assert "only one branch" in browser.get(f"/workflows/{single.id}/compare/").text


def test_a_call_whose_result_has_alternatives_is_not_said_to_lack_one(browser, api):
    thread = api.create()
    call = {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "name": "roll", "args": {}}]}
    thread.put("1", None, {"messages": [call]})
    assert "no result<" in browser.get(f"/{thread.path}").text
    for step in "23":
        thread.put(step, "1", {"messages": [call, {"role": "tool", "tool_call_id": "c", "content": step}]})
    page = browser.get(f"/{thread.path}").text
    assert ("result below" in page, "no result" in page) == (True, False)


def test_a_call_that_waits_for_approval_has_no_result_yet(browser, api):
    approval.create(api.user)
    assert "no result yet" in browser.get(f"/{api.thread(approval.THREAD_ID).path}").text


def test_delete_sent_twice_ends_on_the_list(browser, forked):
    fields = dict(
        re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', browser.get(f"{forked}delete/").text)
    )
    for _ in range(2):
        assert browser.post(f"{forked}delete/", fields).url == "/"
    assert not Workflow.objects.exists()


def test_a_message_that_was_not_found_is_not_said_to_be_gone(browser, forked):
    page = browser.post(f"{forked}branches/delete/?thread_ts=gone&message_id=newer", follow=True)
    assert shown(page) == ["start", "newer"]
    assert "Check that it is gone" in page.text


def test_a_refusal_during_a_run_is_not_reloaded_away(browser, api, provider):
    provider.replies += [[hold := threading.Event()]]
    thread = api.create()
    run_id = thread.post("messages/", {"content": "Hello"}, 202)["run_id"]
    try:
        assert 'http-equiv="refresh"' in browser.get(f"/{thread.path}", {"run": run_id}).text
        refused = browser.post(f"/{thread.path}send/", {"content": "Too soon"}).text
    finally:
        hold.set()
    assert "Too soon</textarea>" in refused
    assert 'http-equiv="refresh"' not in refused  # it would ask for send/, which takes no GET


def test_a_download_asks_for_a_login_and_then_gives_the_file(browser, client, forked):
    [address] = re.findall(r'href="([^"]+)"><svg.*Download all branches', browser.get(forked).text)
    assert client.get(address).url == f"/accounts/login/?next={address}"
    assert "attachment" in browser.get(address, follow=True).headers["Content-Disposition"]


@pytest.mark.parametrize("file", ["download/", "export/", "steps/value/?download=1"])
def test_logging_in_for_a_download_leads_back_to_the_page(client, forked, file):
    response = client.get(forked + file, headers={"Referer": forked})
    assert response.url == f"/accounts/login/?next={forked}"


def test_the_work_for_a_tree_grows_with_its_sibling_forks_not_their_square(browser, user):
    def calls(forks):
        messages = [
            {"id": f"{forks} {n}", "parent_id": None, "role": "user", "content": "a"} for n in range(forks)
        ]
        workflow, _ = import_transcript(user.pk, parse(messages))
        with cProfile.Profile() as profile:
            assert f"{forks} branches" in browser.get(f"/workflows/{workflow.pk}/tree/").text
        return sum(entry.callcount for entry in profile.getstats())

    calls(2)  # the first request also loads templates
    assert calls(300) < 5 * calls(60)


@pytest.mark.parametrize("role", ["user", "assistant", "system"])
def test_a_very_large_message_is_not_drawn_whole(browser, api, settings, role):
    settings.THREADFOLD_MAX_TEXT_LENGTH = settings.THREADFOLD_MAX_MESSAGE_LENGTH = 60_000
    thread = api.create(agent="chat")
    thread.put("1", None, {"messages": [{"role": role, "content": "x" * 500_000}]})
    text = browser.get(f"/{thread.path}").text
    assert "440,000 more characters" in text
    assert len(text) < 100_000


def test_a_reply_says_what_its_model_was_not_sent(browser, api):
    thread, notice = api.create(), {LEFT_OUT: "The model was not sent 2 attachments."}
    thread.put("1", None, {"messages": [{"type": "ai", "content": "Hi", "response_metadata": notice}]})
    assert "not sent 2 attachments" in browser.get(f"/{thread.path}").text


def test_e_mail_is_offered_only_if_the_server_can_send_it(browser, forked, settings):
    assert "E-mail me" in browser.get(forked).text
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    assert "E-mail me" not in browser.get(forked).text


def test_a_readers_page_can_have_a_streaming_reply_formatted(reader, forked):
    formatted = reader.post(f"{forked}format/", {"text": "So **far** <i>"}).text
    assert formatted.strip() == "<p>So <strong>far</strong> &lt;i&gt;</p>"
