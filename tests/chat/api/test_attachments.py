"""Parts in the API and on the page, and the route that serves what they hold."""

import base64
import json

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from tests.support.api import Api
from tests.support.histories import agent, png, user
from workflows.models import Share


def stored(contents, mime_type, kind="file", **fields):
    return {"type": kind, "base64": base64.b64encode(contents).decode(), "mime_type": mime_type, **fields}


def thread_with(api, *messages):
    thread = api.create()
    thread.put("1", None, {"messages": list(messages)})
    return thread


def page_of(client, thread, head=""):
    client.force_login(thread.api.user)
    return client.get(f"/workflows/{thread.id}/", {"head": head}).content.decode()


def test_an_image_is_served_to_those_who_may_read_it(api):
    thread = thread_with(api, user("Look", "cat"))
    text, image = thread.messages()[0]["parts"]
    assert (text, image.keys()) == ({"type": "text", "text": "Look"}, {"type", "mime_type", "url"})
    response = api.client.get(image["url"], headers={"Accept": "image/png"})
    assert (response["Content-Type"], response.getvalue()) == ("image/png", base64.b64decode(png("cat")))

    colleague = Api(User.objects.create_user("bob"))
    assert colleague.client.get(image["url"]).status_code == 404
    through_own_workflow = image["url"].replace(f"/{thread.id}/", f"/{colleague.create().id}/")
    assert colleague.client.get(through_own_workflow).status_code == 404
    Share.objects.create(owner=api.user, user=colleague.user)
    assert colleague.client.get(image["url"]).status_code == 200


def test_a_part_that_is_sent_back_keeps_its_image(api, settings):
    image = thread_with(api, user("Look", "cat")).messages()[0]["parts"][1]
    thread = api.create()
    thread.say(["Again", image])
    copy = thread.messages()[0]["parts"][1]
    assert copy["url"].startswith(f"/api/v1/{thread.path}")
    assert api.client.get(copy["url"]).getvalue() == base64.b64decode(png("cat"))

    refusal = Api(User.objects.create_user("bob")).create().say(["Mine", image], status=400)
    assert refusal["fields"] == {"content": ["The url of block 1 names no attachment."]}
    large = thread_with(api, agent([stored(bytes(3000), "application/pdf")])).messages()[0]["parts"][0]
    settings.THREADFOLD_MAX_BODY_BYTES = 10_000
    thread.say([large] * 3, status=413)


def test_anything_but_a_plain_image_is_only_a_download(api):
    parts = [
        stored(b"<svg onload='x()'/>", "image/svg+xml", "image"),
        stored(b"<script>x()</script>", "image/png", "image"),
        stored(b"<script>x()</script>", "text/html", extras={"filename": '../ü"\r\n\ud800.html'}),
    ]
    for message in thread_with(api, *(agent([part]) for part in parts)).messages():
        response = api.client.get(message["parts"][0]["url"])
        assert response["Content-Type"] == "application/octet-stream"
        assert response["Content-Disposition"].startswith("attachment;")
        assert "sandbox" in response["Content-Security-Policy"]
        assert response.getvalue().startswith(b"<s")
    assert response["Content-Disposition"] == "attachment; filename*=utf-8''%C3%BC%22.html"


@pytest.mark.parametrize("data", ["A", "é"])
def test_a_wrong_address_or_bad_base64_is_not_found(api, data):
    thread = thread_with(api, agent([{"type": "image", "base64": data}]))
    [message] = thread.messages()
    assert "base64" in api.client.get(message["parts"][0]["url"]).json()["detail"]
    thread.get(f"attachments/{message['key']}/other/", 404)
    thread.get(f"attachments/{'f' * 40}/other/", 404)


def test_graphql_and_rest_give_the_same_new_fields(api):
    usage = {"prompt_tokens": 2, "completion_tokens": 3}
    thread = thread_with(
        api, agent("Hi", name="ann", model="m", usage=usage, timestamp="2020-01-01T02:00+02:00")
    )
    fields = "parts name model createdAt usage { totalTokens }"
    query = f"{{ duoWorkflowWorkflows {{ nodes {{ latestCheckpoint {{ duoMessages {{ {fields} }} }} }} }} }}"
    answer = api.client.post("/api/graphql", json.dumps({"query": query}), "application/json").json()
    [message] = answer["data"]["duoWorkflowWorkflows"]["nodes"][0]["latestCheckpoint"]["duoMessages"]
    same = {"parts": [{"type": "text", "text": "Hi"}], "name": "ann", "model": "m"}
    assert message == {**same, "createdAt": "2020-01-01T00:00:00Z", "usage": {"totalTokens": 5}}
    assert thread.messages()[0].items() >= {**same, "created_at": message["createdAt"]}.items()


def test_a_message_without_a_date_has_its_checkpoints(api):
    thread, before = api.create(), timezone.now()
    thread.say("Say hi")
    assert before <= parse_datetime(thread.messages()[0]["created_at"]) <= timezone.now()


def test_the_page_shows_every_part_and_a_users_words_as_typed(api, client):
    typed = "2*3*4 in __init__.py\n\n[note]: hello"
    sources = [
        {"type": "citation", "url": "https://example.com/a", "title": "A source"},
        {"type": "citation", "url": "javascript:x()", "title": "Bad"},
    ]
    reply = [
        {"type": "thinking", "thinking": "Let me see."},
        {"type": "text", "text": "It is **2"},
        {"type": "text", "text": "4**.", "annotations": sources},
        {"type": "image", "url": "https://example.com/far.png"},
        {"type": "image", "url": "javascript:x()"},
        {"type": "hologram", "depth": 3},
    ]
    call = {"id": "c", "name": "screenshot", "args": {}}
    result = {**user("", "screen"), "role": "tool", "tool_call_id": "c"}
    html = page_of(client, thread_with(api, user(typed, "cat"), agent(reply, tool_calls=[call]), result))
    assert f'<p class="plain">{typed}</p>' in html
    assert html.count('<img src="/api/v1/workflows/') == 2
    shown = [
        "<summary>Reasoning",
        "<strong>24</strong>",
        'href="https://example.com/far',
        "hologram",
        "A source",
    ]
    assert sorted(shown, key=html.index) == shown
    assert 'src="https:' not in html
    assert 'href="javascript' not in html


def test_the_page_totals_the_tokens_of_its_own_branch(api, client):
    def reply(text, tokens, message_id):
        return agent(text, id=message_id, usage={"total_tokens": tokens})

    thread = thread_with(api, user("Q"), reply("a", 1000, "a"))
    thread.put("2", "1", {"messages": [user("Q"), reply("a", 1000, "a"), reply("b", 20, "b")]})
    thread.put("3", "1", {"messages": [user("Q"), reply("A", 2000, "a"), reply("c", 3, "c")]})
    assert "1,020 tokens on this branch" in page_of(client, thread, "2")
    assert "2,003 tokens on this branch" in page_of(client, thread, "3")
