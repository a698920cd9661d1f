"""What real exports hold beside the common case. It is kept, or the summary names it."""

import json

import pytest

from tests.support import exports
from tests.support.exports import node


def kinds(message):
    return [part["type"] for part in message["parts"]]


def replying(**fields):
    return {"id": "t", "messages": [{"role": "assistant", **fields}]}


def openwebui(role, content, **fields):
    message = {"role": role, "content": content, "parentId": None, **fields}
    return {"id": "t", "chat": {"history": {"currentId": "m", "messages": {"m": message}}}}


def librechat(**fields):
    return {"conversationId": "t", "messages": [{"messageId": "m", "isCreatedByUser": False, **fields}]}


@pytest.mark.parametrize(
    "call",
    [
        {"name": "search", "arguments": {"q": "May"}},
        {"name": "search", "arguments": '{"q": "May"}'},
        {"type": "tool_use", "name": "search", "input": {"q": "May"}},
        {"name": "search", "parameters": {"q": "May"}},
        {"function": {"name": "search", "parameters": {"q": "May"}}},
    ],
)
def test_a_calls_arguments_are_found_under_each_spelling(load, api, call):
    load(replying(tool_calls=[{"id": "c", **call}]))
    assert api.thread().messages()[0]["tool_calls"] == [{"id": "c", "name": "search", "args": {"q": "May"}}]


@pytest.mark.parametrize(
    "call",
    [
        {"type": "custom", "custom": {"name": "run", "input": "ls"}},
        {"type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"signed": "x"}},
    ],
)
def test_a_call_comes_back_as_it_was_written(load, api, call):
    calls = [{"id": "c", **call}]
    load(replying(tool_calls=calls))
    export = api.thread().get("export/")
    assert export["messages"][0]["tool_calls"] == calls
    load({**export, "id": "copy"})
    assert api.thread("copy").get("export/") == {**export, "id": "copy"}


def test_fields_that_mean_something_else_in_the_file_are_kept_apart(load, api):
    other = {"message_type": "text", "type": "voice", "tool_call_id": "c", "name": {"first": "Ada"}}
    other["tool_calls"] = [{"id": "c", "name": "search", "args": {}}]
    load({"id": "t", "messages": [{"role": "user", "content": "Hi", **other}]})
    [message] = api.thread().messages()
    assert (message["message_type"], message["content"]) == ("user", "Hi")
    assert api.thread().get("export/")["messages"][0]["source_fields"] == other


def test_arguments_in_a_string_are_held_to_the_limits(load, api, settings):
    def calling(text):
        return replying(tool_calls=[{"id": "c", "function": {"name": "f", "arguments": text}}])

    settings.THREADFOLD_MAX_ITEMS = 1000
    many, deep = json.dumps({"a": [{}] * 1001}), '{"a":' * 400 + "1" + "}" * 400
    assert "message 1 holds more than the limit of 1,000 items" in load(calling(many), fails=True)
    load(calling(deep))
    assert api.thread().messages()[0]["tool_calls"][0]["args"] == deep
    posted = api.create()
    posted.put("1", None, {"messages": calling(many)["messages"]})
    assert posted.messages()[0]["tool_calls"][0]["args"] == many


def test_chatgpt_instructions_of_2023_are_in_the_metadata(load, api):
    instructions = {"about_user_message": "I cycle.", "about_model_message": "Be brief."}
    metadata = {"is_visually_hidden_from_conversation": True, "user_context_message_data": instructions}
    load(exports.chatgpt(s=node("root", "system", "", metadata=metadata)))
    assert api.thread().texts()[0] == "I cycle.\n\nBe brief."


def test_chatgpt_says_when_a_reply_was_cut_off(load, api):
    cut_off = node("q", "assistant", "Try", 1, metadata={"finish_details": {"type": "max_tokens"}})
    load(exports.chatgpt(a1=cut_off))
    assert api.thread().messages()[-1]["incomplete"] == "length"


def test_chatgpt_uploads_are_not_read_as_conversations(load, api):
    files = [{"id": "file-Ab1", "name": "train.jsonl"}]
    question = node("a1", "user", "Check this.", 4, metadata={"attachments": files})
    contents = {
        "conversations.json": [exports.chatgpt("q3", q3=question)],
        "file-Ab1-train.jsonl": {"messages": [{"role": "user", "content": "An example"}]},
        "file-Cd2-broken.json": b"{",
        "file-Ef3-project.zip": exports.zipped({}),
    }
    report = load(exports.zipped(contents))
    assert report.startswith("Imported 1 conversations")
    assert "file-Cd2-broken.json" in report
    assert "file-Ef3-project.zip" in report
    assert api.thread().messages()[-1]["parts"][1]["url"]


def test_claude_pairs_a_result_with_the_call_of_its_tool(load, api):
    blocks = [{"type": "tool_use", "name": name, "input": {}} for name in ("artifacts", "search")]
    blocks.append({"type": "tool_result", "name": "search", "content": "Sunny"})
    load({"uuid": "t", "chat_messages": [{"uuid": "m", "sender": "assistant", "content": blocks}]})
    call, result = api.thread().messages()
    assert result["tool_call_id"] == call["tool_calls"][1]["id"]


def test_claude_shows_a_voice_note_as_text(load, api):
    blocks = [{"type": "voice_note", "title": "Trips", "text": "Porto."}]
    load({"uuid": "t", "chat_messages": [{"sender": "assistant", "text": "Porto.", "content": blocks}]})
    assert api.thread().texts() == ["Porto."]


def test_openwebui_keeps_tool_calls_and_reasoning_in_the_text(load, api):
    thought = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> {}\n</details>\n'
    call = (
        '<details type="tool_calls" done="true" id="c" name="search" '
        'arguments="&quot;{\\&quot;q\\&quot;: \\&quot;May\\&quot;}&quot;" result="&quot;Sunny&quot;">\n'
        "<summary>Tool Executed</summary>\n</details>\n"
    )
    load(openwebui("assistant", f"{thought.format('Ask.')}One moment.\n{call}{thought.format('So.')}Porto."))
    first, result, reply = api.thread().messages()
    assert api.thread().texts() == ["One moment.", "Sunny", "Porto."]
    assert first["tool_calls"] == [{"id": result["tool_call_id"], "name": "search", "args": {"q": "May"}}]
    assert [first["parts"][0]["reasoning"], reply["parts"][0]["reasoning"]] == ["Ask.", "So."]


def test_openwebui_keeps_the_text_of_a_temporary_chats_file(load, api):
    files = [{"type": "text", "id": "f", "name": "notes.txt", "content": "No flights"}]
    load(openwebui("user", "Read this.", files=files))
    assert api.thread().messages()[0]["parts"][1]["text"] == "No flights"


def test_librechat_keeps_a_call_without_a_name_and_a_text_that_differs(load, api):
    run = {"type": "code_interpreter", "id": "c", "code_interpreter": {"input": "1 + 1", "outputs": []}}
    content = [{"type": "tool_call", "tool_call": run}, {"type": "text", "text": {"value": "Two."}}]
    load(librechat(text="It is two.", content=content))
    [reply] = api.thread().messages()
    assert (kinds(reply), reply["parts"][0]["value"]) == (["non_standard", "text"], content[0])
    assert api.thread().get("export/")["messages"][0]["source_fields"] == {"text": "It is two."}


def test_numbered_conversations_that_share_only_a_system_prompt_are_not_merged(load, api):
    def numbered(*texts):
        turns = [{"from": "human", "value": text} for text in texts]
        return [{"id": 0, "conversations": [{"from": "system", "value": "Be brief."}, *turns]}]

    load(numbered())
    load(numbered("Where to?"))
    assert "already has this one's id" in load(numbered("What is 1 + 1?"), fails=True)
    assert api.thread("0").texts() == ["Be brief.", "Where to?"]
