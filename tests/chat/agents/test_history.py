"""What the built-in agents send, checked by servers that enforce each provider's rules."""

import base64
import json

import pytest
from langchain.chat_models import init_chat_model

from chat.messages.langchain import to_langchain
from chat.messages.message import read

ROOT = "1e000000-0000-6000-8000-000000000000"
PNG, PDF = b"\x89PNG\r\n\x1a\n picture", b"%PDF-1.7 document"
both_providers = pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)


def user(content="hi", **fields):
    return {"role": "user", "content": content, **fields}


def agent(content="", **fields):
    return {"role": "assistant", "content": content, **fields}


def call(call_id="c", name="f", arguments="{}"):
    return agent(tool_calls=[{"id": call_id, "function": {"name": name, "arguments": arguments}}])


def result(call_id="c", content="the result", **fields):
    return {"role": "tool", "tool_call_id": call_id, "content": content, **fields}


def attached(kind, contents, mime_type, name="a file"):
    encoded = base64.b64encode(contents).decode()
    return {"type": kind, "base64": encoded, "mime_type": mime_type, "extras": {"filename": name}}


# Each history, and a provider that refuses it as it is.
REFUSED = {
    "a name with a space": ("openai", [user(name="Ada Lovelace"), agent("hello", name="Our agent")]),
    "a tool name with a dot": ("openai", [user(), call(name="files.read"), result()]),
    "long call ids": ("openai", [user(), *(each("c" * 50 + n) for n in "12" for each in (call, result))]),
    "a call without a result": ("openai", [user(), call(), user()]),
    "a result without a call": ("openai", [user(), result()]),
    "an image in a result": (
        "openai",
        [user(), call(), result(content=[attached("image", PNG, "image/png")])],
    ),
    "a message before a result": ("openai", [user(), call(), user("wait"), result()]),
    "an empty user message": ("anthropic", [user(""), agent("?"), user([]), agent(" "), user(" ")]),
    "an empty error": ("anthropic", [user(), call(), result(content="", status="error")]),
    "one id twice": ("anthropic", [user(), *[call("an id", arguments="{"), result("an id")] * 2]),
    "unsigned thinking": ("anthropic", [user(), agent([{"type": "thinking", "thinking": "hm"}, "Yes"])]),
    "an unknown block": ("anthropic", [user([{"type": "hologram"}])]),
    "a mislabelled image": ("anthropic", [user([attached("image", PNG, "image/jpeg")])]),
    "an image that is none": ("anthropic", [user([attached("image", b"\xff\xfe junk", "image/png")])]),
    "a spreadsheet": ("anthropic", [user([attached("file", b"PK\xff\xfe", "application/vnd.ms-excel")])]),
}


def thread_of(api, history):
    thread = api.create(agent="chat")
    thread.put(ROOT, None, {"messages": history})
    return thread


@both_providers
def test_histories_that_a_provider_would_refuse_are_put_right(api, provider):
    late = [user("half a pair: \ud83d"), {"role": "system", "content": "late"}]
    history = [message for _, messages in REFUSED.values() for message in messages] + late
    assert thread_of(api, history).say("go on")["error"] is None


@both_providers
def test_the_test_servers_do_refuse_those_histories_as_they_are(provider, settings):
    model = init_chat_model(settings.THREADFOLD_MODEL, api_key="none")
    for refuser, history in REFUSED.values():
        if settings.THREADFOLD_MODEL.startswith(refuser):
            messages = [to_langchain(read(each), str(n)) for n, each in enumerate([*history, user()])]
            with pytest.raises(Exception, match=r"^(Error code: )?400 "):
                list(model.stream(messages))


@both_providers
def test_a_result_that_came_after_another_message_is_still_its_calls_result(api, provider):
    thread_of(api, [user(), call(), user("wait"), result()]).say("go on")
    assert provider.last.index("the result") < provider.last.index("wait")
    assert "no result" not in provider.last


@both_providers
def test_a_request_never_ends_on_the_agents_message(api, provider):
    thread = thread_of(api, [user(), agent("First"), agent("Second")])
    assert thread.say(replace_message_id=thread.message("Second")["message_id"])["error"] is None
    assert provider.requests[-1]["messages"][-1]["role"] == "user"
    assert thread.texts() == ["hi", "First", "Done."]


@both_providers
def test_images_and_files_reach_the_model(api, provider):
    blocks = [
        {"type": "text", "text": "Look"},
        attached("image", PNG, "image/png"),
        attached("file", PDF, "application/octet-stream"),
        attached("file", "\ufeffprice,€3".encode(), "text/csv", "prices.csv"),
        {"type": "text-plain", "text": "x = 1", "extras": {"filename": "a.py"}},
        attached("audio", b"ID3\xff", "audio/mpeg", "song.mp3"),
    ]
    assert thread_of(api, [user(blocks)]).say("go on")["error"] is None
    sent = json.dumps(provider.requests[-1], ensure_ascii=False)
    for expected in (
        blocks[1]["base64"],
        blocks[2]["base64"],
        "prices.csv reads:]\\nprice,€3",
        "a.py reads:]\\nx = 1",
        "song.mp3 is left out",
    ):
        assert expected in sent


@both_providers
def test_attached_context_counts_towards_a_summary_and_is_summarised(api, provider):
    thread = api.create()
    for n in range(8):
        context = [{"id": f"file {n}", "content": f"words {n} " * 19_000}]
        assert thread.say(f"Turn {n}", additional_context=context)["error"] is None
    turns = [json.dumps(request) for request in provider.requests if "tools" in request]
    summaries = [json.dumps(request) for request in provider.requests if "tools" not in request]
    assert max(map(len, turns)) < 60_000 * 4
    assert "words 0" in summaries[0]
    assert "words 7" in turns[-1]
    assert thread.message("Turn 7")["additional_context"][0]["id"] == "file 7"


def test_a_pdf_is_not_counted_as_its_base64(api, provider):
    thread = thread_of(api, [user([attached("file", PDF + bytes(2**20), "application/pdf")]), agent("Read.")])
    thread.say("And?")
    assert "application/pdf" in provider.last


def test_the_offline_model_copes_with_attachments(api):
    picture = attached("image", PNG, "image/png")
    for blocks, reply in ([picture], "cannot look at it"), (["Say hi", picture], "hi"):
        thread = thread_of(api, [user(blocks), agent("old")])
        thread.say(replace_message_id=thread.message("old")["message_id"])
        assert thread.texts()[-1].partition(". ")[0].endswith(reply)
