"""The export as JSON and as Markdown."""

import base64

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from tests.support import exports
from tests.support.api import texts
from tests.support.graphs import T, put
from workflows.models import Workflow

IMAGE = {"type": "image", "base64": base64.b64encode(exports.PNG).decode(), "mime_type": "image/png"}
CITED = {
    "type": "text",
    "text": "Porto.",
    "annotations": [{"url": "https://example.com/a b", "title": "Guide"}],
}
RICH = {
    "id": "t",
    "title": "Trips",
    "agent": "planner",
    "metadata": {"customer": 7},
    "messages": [
        {"role": "user", "name": "ada", "content": ["Where?", IMAGE], "created_at": "2024-05-01T12:00:00Z"},
        {"role": "assistant", "function_call": {"name": "lookup", "arguments": "{}"}, "weight": 0},
        {"role": "function", "name": "lookup", "content": "Sunny"},
        {"role": "assistant", "refusal": "No.", "model": "m", "usage": {"total_tokens": 5}},
        {"role": "assistant", "content": [CITED], "reasoning_content": "Hm.", "finish_reason": "length"},
    ],
}


def branches(thread):
    """What each branch shows, in the order of the tree."""
    nodes = thread.get("tree/")["nodes"]
    leaves = [each for each in nodes if all(other["parent_key"] != each["key"] for other in nodes)]
    return [thread.messages(head=leaf["fork_thread_ts"]) for leaf in leaves]


def said(messages):
    """Without the addresses of checkpoints and attachments."""
    return [
        {
            **{key: value for key, value in each.items() if not key.endswith("_ts")},
            "parts": [{**part, "url": None} for part in each["parts"]],
        }
        for each in messages
    ]


@pytest.mark.parametrize(
    "data",
    [RICH, exports.chatgpt(), exports.claude(), exports.openwebui(), exports.anthropic()],
    ids=["openai", "chatgpt", "claude", "openwebui", "anthropic"],
)
def test_everything_comes_back(load, api, data):
    load(data)
    export = api.thread().get("export/")
    load({**export, "id": "copy"})
    thread, copy = api.thread(), api.thread("copy")
    assert copy.get("export/") == {**export, "id": "copy"}
    assert said(copy.messages()) == said(thread.messages())
    assert list(map(said, branches(copy))) == list(map(said, branches(thread)))


def test_the_export_has_the_fields_of_the_file(load, api):
    load(RICH)
    export = api.thread().get("export/")
    assert (export["agent"], export["metadata"]) == ("planner", {"customer": 7})
    for given, exported in zip(RICH["messages"], export["messages"], strict=True):
        assert {**given, "role": exported["role"]}.items() <= exported.items()


def test_a_models_reply_keeps_its_model_usage_and_date(load, api, saver):
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    details = {**usage, "input_token_details": {"cache_read": 1}}
    raw = {"tool_calls": [], "text": "not the content"}
    reply = AIMessage(
        "", usage_metadata=details, response_metadata={"model_name": "m"}, additional_kwargs=raw
    )
    put(saver, T, {"messages": [HumanMessage("Hi", id="q"), reply]})
    load({**api.thread().get("export/"), "id": "copy"})
    copied = api.thread("copy").messages()
    assert said(copied) == said(api.thread().messages())
    assert (copied[1]["content"], copied[1]["model"], copied[1]["usage"]) == ("", "m", usage)
    assert api.thread("copy").get("export/")["messages"][1]["usage_metadata"] == details


def test_each_branch_of_a_planner_keeps_its_plan(load, api):
    def plans(thread):
        heads = [branch[-1]["thread_ts"] for branch in branches(thread)]
        return [thread.get("trace/", thread="latest", head=head)["channel_values"]["plan"] for head in heads]

    thread = api.create(agent="planner")
    thread.say("Visit Porto")
    thread.say("Visit Tromsø", replace_message_id=thread.message("Visit Porto")["message_id"])
    load({**thread.get("export/"), "id": "copy"})
    porto, tromso = plans(thread)
    assert porto != tromso
    assert plans(api.thread("copy")) == [porto, tromso]


def test_each_branch_keeps_its_own_text_of_a_rewritten_message(load, api, saver):
    question = HumanMessage("Hi", id="q")
    fork = put(saver, T, {"messages": [question, AIMessage("Draft", id="a")]})
    put(saver, fork, {"messages": [question, AIMessage("Draft", id="a"), HumanMessage("Left", id="l")]})
    put(saver, fork, {"messages": [question, AIMessage("Final", id="a"), HumanMessage("Right", id="r")]})
    export = api.thread().get("export/")
    assert "Imported 0" in load(export)
    load({**export, "id": "copy"})
    copied = branches(api.thread("copy"))
    assert list(map(texts, copied)) == [["Hi", "Draft", "Left"], ["Hi", "Final", "Right"]]
    assert [branch[1]["message_id"] for branch in copied] == ["a", "a"]


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("Trips", 'filename="Trips.{extension}"'),
        ('../a/b: "c"\r\nd?', 'filename="a b c d.{extension}"'),
        ("Tromsø", "filename*=utf-8''Troms%C3%B8.{extension}"),
        ("...", 'filename="workflow-{id}.{extension}"'),
    ],
)
def test_a_download_is_named_after_the_title(api, title, name):
    thread = api.create()
    Workflow.objects.update(title=title)
    api.client.force_login(api.user)
    for path, extension in ((f"/api/v1/{thread.path}export/", "json"), (f"/{thread.path}download/", "md")):
        disposition = api.client.get(path)["Content-Disposition"]
        assert disposition == "attachment; " + name.format(extension=extension, id=thread.id)


def test_markdown_names_what_is_not_text(load, api):
    load(RICH)
    api.client.force_login(api.user)
    text = api.client.get(f"/{api.thread().path}download/").content.decode()
    assert text.startswith("# Trips\n\n## User\n\n*ada · 2024-05-01 12:00 UTC*\n\nWhere?\n\n*Image*\n\n")
    assert "lookup({})" in text
    assert text.endswith(
        "> **Reasoning**\n>\n> Hm.\n\nPorto.\n\n- Source: Guide <https://example.com/a%20b>\n\n"
        "*This reply was cut off at the model's length limit.*\n"
    )
