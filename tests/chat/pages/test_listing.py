import html
import re
from datetime import UTC, datetime

from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.api import Api, said
from workflows.models import Workflow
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
    assert "ticket-1" in text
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
