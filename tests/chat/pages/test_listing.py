import html
import re
from datetime import UTC, datetime

from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat.transcripts.demo import failed_run
from tests.support.api import Api, said
from tests.support.packing import pack_everything
from tests.support.pages import main_of, words_of
from workflows.models import Share, Workflow
from workflows.search.updating import catch_up


def titles(browser, expected=200, **query):
    response = browser.get("/", query)
    assert response.status_code == expected
    return [
        re.sub("</?mark>", "", each) for each in re.findall(r'class="cover"[^>]*>(.*?)</a>', response.text)
    ]


def test_the_list_filters_by_metadata_status_and_date(browser, api):
    old = api.create(title="Old", thread_id="ticket-1", metadata={"user_id": "u-17", "city": "Paris, Texas"})
    api.create(title="New", metadata={"user_id": "u-18"})
    then = datetime(2024, 3, 5, 23, 30, tzinfo=UTC)
    Workflow.objects.filter(pk=old.id).update(created_at=then, updated_at=then, status="input_required")
    text = browser.get("/").text
    assert "ticket-1" not in text
    assert "<mark>ticket</mark>" in browser.get("/?q=ticket").text
    assert "user_id=u-17" in text
    assert re.search(r"Waiting for me <span[^>]*>1<", text)
    assert titles(browser) == ["New", "Old"]
    for query in (
        {"metadata": "user_id = u-17, city=Paris, Texas"},
        {"metadata.user_id": "u-17"},
        {"status": "input_required"},
        {"since": "2024-03-05", "until": "2024-03-05"},
    ):
        assert titles(browser, **query) == ["Old"], query
    assert titles(browser, since="2024-03-06") == ["New"]
    assert titles(browser, since="2024-03-06", zone="Asia/Tokyo") == ["New", "Old"]
    assert titles(browser, since="2024-03-06", zone="../nowhere") == ["New"]
    for name, bad in (("metadata", "u-17"), ("since", "0001-01-01"), ("status", "asleep"), ("q", "x" * 201)):
        assert titles(browser, 400, **{name: bad}) == []
        assert "errorlist" in browser.get("/", {name: bad}).text


def test_a_search_covers_what_is_shared_and_the_plain_list_does_not(browser, api, django_user_model):
    agent = Api(django_user_model.objects.create_user("agent"))
    shared, _ = agent.create(title="Refund shared"), agent.create(title="Refund hidden")
    api.create(title="Refund mine")
    agent.call("POST", "shares/", {"workflow": shared.id, "user": "ada"}, 201)
    assert titles(browser) == titles(browser, q="refund", shared="false") == ["Refund mine"]
    assert titles(browser, shared="true") == ["Refund shared"]
    assert titles(browser, q="refund") == ["Refund mine", "Refund shared"]


def test_a_result_opens_on_the_phrase_and_costs_no_more_in_a_longer_list(browser, api):
    def add(count):
        for _ in range(count):
            thread = api.create(title="-")
            prompt = {"role": "system", "content": "State the total price."}
            thread.put("1", None, {"messages": [prompt, *said("Price, in total?", "<b>The **total price**")]})
        catch_up()
        with CaptureQueriesContext(connection) as queries:
            return browser.get("/?q=total+price").text, len(queries)

    (_, few), (text, many) = add(4), add(6)
    assert many == few
    passage = "&lt;b&gt;The <mark>total</mark> <mark>price</mark>"
    later = re.findall(r'hx-get="([^"]+)"', text)
    assert (text.count(passage), len(later)) == (3, 7)
    assert passage in browser.get(html.unescape(later[0])).text

    opened = browser.get(html.unescape(re.search(r'class="cover" href="([^"]+)"', text)[1]), follow=True)
    assert opened.redirect_chain[0][0].endswith("head=1&at=3&q=total+price&hit=3#m3")
    assert "3 of 3" in opened.text
    assert re.search(r'id="next-hit"[^>]*hit=1#m1"', opened.text)


def test_a_blank_title_never_shows_as_a_made_up_id(browser, api):
    for fields in ({}, {"thread_id": "ticket-1"}):
        thread = api.create(**fields)
        thread.put("1", None, {"messages": said("Hello")})
        api.call("PATCH", thread.path, {"title": " "})
    assert titles(browser) == ["ticket-1", "Untitled"]


def test_a_failed_row_names_its_node_and_error_and_stays_packed(browser, api, provider):
    provider.replies += [400]
    api.create().say("Hello")
    failed_run.create(api.user)
    assert re.search(r"book_hotel: OverBudget.* model: .*HTTP 400", words_of(browser.get("/")))
    pack_everything()
    later = re.findall(r'class="failure" hx-get="([^"]+)"', browser.get("/").text)
    assert re.search("OverBudget.*HTTP 400", "".join(browser.get(each).text for each in later), re.DOTALL)
    assert "<mark>Lyon" in browser.get("/?q=lyon").text
    assert not Workflow.objects.filter(packed=False).exists()


def test_the_side_bar_lists_ones_own_recent_conversations_and_marks_those_that_wait(
    browser, api, django_user_model
):
    Api(django_user_model.objects.create_user("bob")).create(title="Of another")
    api.create(title="Older")
    api.create().say("Help me choose")
    empty = api.create()

    def listed(path):
        recent = browser.get(path).text.partition('id="recent"')[2].partition("</ul>")[0]
        return [re.sub("<[^>]*>", "", each) for each in re.findall("<li>(.*)</li>", recent)]

    assert listed("/imports/") == ["Help me choose Waiting", "Older"]
    assert listed(f"/{empty.path}") == ["New chat", "Help me choose Waiting", "Older"]


def test_a_shared_conversation_is_marked_for_its_owner(browser, api, django_user_model):
    shared, private = api.create(title="One"), api.create(title="Other")
    share = Share.objects.create(
        owner=api.user, workflow_id=shared.id, user=django_user_model.objects.create_user("bob")
    )

    def marks():
        return [main_of(browser.get(f"/{path}")).count("Shared<") for path in ("", shared.path, private.path)]

    assert marks() == [1, 1, 0]
    Share.objects.filter(pk=share.pk).update(workflow=None)
    assert marks() == [2, 1, 1]


def test_new_chat_takes_only_an_agent_that_the_server_has(browser):
    statuses = [browser.post("/workflows/new/", {"agent": name}).status_code for name in ("", "notes", "x")]
    assert statuses == [302, 302, 400]
    assert sorted(Workflow.objects.values_list("agent", flat=True)) == ["chat", "notes"]
