"""Files that look like a known format and are not quite. Each is read rightly, noted or refused."""

import pytest

from tests.chat.transcripts.test_formats import messages_of, parse
from tests.chat.transcripts.test_untidy import librechat, openwebui
from tests.support import exports
from tests.support.exports import node
from threadfold.errors import Invalid

QUESTION = {"role": "user", "content": "Is it raining?"}
OUTPUT = [
    {"type": "reasoning", "content": [{"type": "output_text", "text": "Ask the station."}]},
    {"type": "function_call", "call_id": "w", "name": "weather", "arguments": '{"town": "Bergen"}'},
    {"type": "function_call_output", "call_id": "w", "output": [{"type": "input_text", "text": "12 mm"}]},
    {"type": "message", "content": [{"type": "output_text", "text": "Take a coat."}]},
]


def chatgpt(text, **fields):
    return {"id": "t", "mapping": {"m": node(None, "assistant", text, **fields)}}


def notes(data):
    return [" ".join(note) for note in parse(data).notes]


@pytest.mark.parametrize(
    ("content", "shown"), [("", "Take a coat."), ("Take a coat.", "Take a coat."), ("Edited.", "Edited.")]
)
def test_openwebui_keeps_a_replys_steps_in_its_output(content, shown):
    data = openwebui("assistant", content, output=OUTPUT)
    call, result, reply = messages_of(data)
    assert (call.content, call.parts[0]) == ("", {"type": "reasoning", "reasoning": "Ask the station."})
    assert call.tool_calls == [{"id": "w", "name": "weather", "args": {"town": "Bergen"}}]
    assert (result.type, result.tool_call_id, result.content) == ("tool", "w", "12 mm")
    assert (reply.content, notes(data)) == (shown, [])


def test_openwebui_content_may_be_a_list_of_parts():
    [reply] = messages_of(openwebui("assistant", [{"type": "text", "text": "Yes."}], model="m"))
    assert (reply.content, reply.model) == ("Yes.", "m")


@pytest.mark.parametrize(
    ("data", "reply"),
    [
        (openwebui("assistant", "<think>\nClouds.\n</think>\n\nYes."), "Yes."),
        (openwebui("assistant", "<think>Clouds."), ""),
        ({"conversations": [{"from": "gpt", "value": "<think>Clouds.</think>Yes."}]}, "Yes."),
        (librechat(text=":::thinking\nClouds.\n:::\nYes."), "Yes."),
        (chatgpt("Clouds.", channel="analysis"), ""),
    ],
)
def test_reasoning_is_never_the_reply(data, reply):
    [message] = messages_of(data)
    assert (message.parts[0], message.content) == ({"type": "reasoning", "reasoning": "Clouds."}, reply)


@pytest.mark.parametrize(
    ("text", "shown", "noted"),
    [
        ('In \ue200entity\ue202["city","Bergen","Norway"]\ue201, yes.', "In Bergen, yes.", False),
        ("\ue203Yes.\ue204 \ue200cite\ue202turn1view2\ue202turn1view3\ue201\ue206", "Yes.", False),
        ("Yes \ue200filecite\ue202turn0file0\ue201.", "Yes.", False),
        ("Yes【4†source】. 【A heading】", "Yes. 【A heading】", False),
        ('Yes. \ue200image_group\ue202{"query": "rain"}\ue201', "Yes.", True),
        ("Yes. \ue200entity\ue202not JSON\ue201", "Yes.", True),
    ],
)
def test_no_marker_of_chatgpt_stays_in_the_text(text, shown, noted):
    references = [{"type": "grouped_webpages", "items": [{"title": "Met", "url": "https://example.com/m"}]}]
    data = chatgpt(text, metadata={"content_references": references})
    [reply] = messages_of(data)
    assert (reply.content, reply.parts[0]["annotations"][0]["title"]) == (shown, "Met")
    assert bool(notes(data)) is noted


def test_a_message_whose_markers_an_earlier_release_kept_is_known_again():
    [line] = parse(chatgpt("Yes. \ue200cite\ue202turn0search0\ue201")).lines
    assert line.fingerprint == 338956666377352599


@pytest.mark.parametrize(
    "data",
    [
        {
            **exports.chatgpt(),
            "default_model_slug": "m",
            "memory_scope": "global_enabled",
            "is_starred": True,
        },
        {**exports.claude(), "model": "m", "summary": "They plan a trip.", "account": {"uuid": "a"}},
        {
            **exports.librechat(False),
            "endpoint": "openAI",
            "options": {"model": "m", "chatGptLabel": "A guide"},
        },
        {**exports.anthropic(), "model": "m"},
    ],
    ids=["chatgpt", "claude", "librechat", "anthropic"],
)
def test_a_conversations_model_is_that_of_its_replies_and_its_settings_get_no_note(data):
    messages = [line.message for line in parse(data).lines]
    assert {each.model for each in messages if each.type == "agent"} - {"gpt-4o"} == {"m"}
    assert {each.model for each in messages if each.type == "user"} == {None}
    assert notes(data) == []


def test_a_project_among_the_conversations_is_a_note(load):
    report = load([{"id": "p", "title": "Holidays"}, exports.chatgpt()])
    assert "has no messages, and was skipped.\n  FILE, line 1, conversation 1 ('Holidays')" in report
    assert report.startswith("Imported 1 conversations")


@pytest.mark.parametrize(
    "where",
    [
        {"thread_id": "t"},
        {"checkpoint": {"thread_id": "t"}},
        {"config": {"configurable": {"thread_id": "t"}}},
    ],
)
def test_a_threads_state_from_langgraph(where):
    data = {
        "values": {"messages": [{"type": "human", "content": "Rain?"}], "todo": ["Pack"]},
        "next": [],
        **where,
    }
    assert (parse(data).thread_id, messages_of(data)[0].content) == ("t", "Rain?")
    assert notes(data) == ["A conversation's field “todo” was left out. "]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ([QUESTION, {"role": "model", "parts": [{"text": "Clouds.", "thought": True}]}], "Gemini"),
        ([{"role": "user", "parts": [{"function_response": {"name": "weather"}}]}], "Gemini"),
        ({"contents": [{"role": "user", "parts": [{"text": "Rain?"}]}]}, "Gemini"),
        ({"messages": [{"role": "user", "content": [{"toolResult": {"toolUseId": "w"}}]}]}, "Bedrock"),
        ([QUESTION, *OUTPUT], "Responses"),
        ({"input": [QUESTION]}, "Responses"),
    ],
)
def test_a_providers_own_format_is_refused_by_name(data, name):
    with pytest.raises(Invalid, match=f"format of .*{name}"):
        parse(data)


def test_an_export_comes_back_with_whatever_its_agent_stored(load, api):
    thread = api.create()
    thread.put(
        "1", None, {"messages": [QUESTION, {"role": "assistant", "content": [{"toolUse": {"name": "f"}}]}]}
    )
    assert "Imported 1 conversations with 2" in load({**thread.get("export/"), "id": "copy"})


@pytest.mark.parametrize(
    "data",
    [
        [{"role": "user", "name": "Bo", "desk": "Sales"}],
        [{"role": "user", "content": [{"type": "hologram"}]}, {"role": "assistant", "content": " "}],
        openwebui("assistant", "", body="Take a coat."),
    ],
)
def test_a_conversation_with_nothing_readable_is_refused(data):
    with pytest.raises(Invalid, match="None of its messages has any content"):
        parse(data)


def with_reply(data, **fields):
    data["chat"]["history"]["messages"]["a2"].update(fields)
    return data


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (with_reply(exports.openwebui(), content="", steps=[{"say": "Take a coat."}]), "“steps” is stored"),
        (with_reply(exports.openwebui(), output=[{"type": "hologram"}]), "raw data. message 1, hologram"),
        (exports.chatgpt(a1=node("q", "assistant", {"content_type": "hologram", "beam": 1})), "hologram"),
        (exports.chatgpt(a1=node("q", "assistant", {"parts": [""], "body": "Take a coat."})), "is stored"),
        ({**exports.chatgpt(), "canvas": {"text": "Take a coat."}}, "“canvas” was left out"),
        ([QUESTION, {"role": "assistant", "content": [{"type": "hologram"}]}], "message 2, hologram"),
        ({"uuid": "t", "chat_messages": []}, "has no messages"),
    ],
)
def test_content_that_is_not_understood_is_always_noted(data, note):
    [found] = notes(data)
    assert note in found
