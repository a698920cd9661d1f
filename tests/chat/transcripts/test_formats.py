"""Each format gives the right messages, branches and dates, or says what it left out."""

from datetime import UTC, datetime

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, ToolMessage, messages_to_dict

from chat.transcripts import formats
from tests.support import exports
from tests.support.api import texts
from tests.support.exports import node
from threadfold.errors import Invalid
from workflows.models import Workflow

SEARCH = {"name": "search", "args": {"q": "May"}}


def parse(data):
    return formats.parser_for(data)(data)


def messages_of(data):
    transcript = parse(data)
    return [message for index in transcript.order for message in transcript.lines[index].messages]


def kinds(message):
    return [part["type"] for part in message["parts"]]


def others(thread, message):
    return [texts(branch["messages"]) for branch in thread.branches(message)]


def test_chatgpt_keeps_its_forks_open_branch_and_dates(load, api):
    assert load([exports.chatgpt()]).startswith("Imported 1 conversations with 4 messages")
    thread = api.thread()
    question, reply = thread.messages()
    assert texts([question, reply]) == ["Where to in May?", "Try Tromsø."]
    assert (others(thread, question), others(thread, reply)) == ([["Where to in June?"]], [["Try Porto."]])
    assert (reply["model"], reply["created_at"]) == ("gpt-4o", "2024-05-01T12:01:00.500000Z")
    assert Workflow.objects.values_list("title", "created_at", "updated_at", "external").get() == (
        "Trips",
        datetime(2024, 5, 1, 11, 59, 59, tzinfo=UTC),
        datetime(2024, 5, 1, 13, tzinfo=UTC),
        False,
    )


def test_chatgpt_kinds_of_content():
    cited = {"matched_text": "\ue200cite\ue201", "alt": "([P](https://example.com))"}
    cited["items"] = [{"url": "https://example.com", "title": "P"}]
    steps = [
        ("user", {"content_type": "user_editable_context", "user_instructions": "Be brief."}, {}),
        ("assistant", {"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Add."}]}, {}),
        ("assistant", {"content_type": "code", "text": "1 + 1"}, {"recipient": "python"}),
        ("tool", {"content_type": "execution_output", "text": "2"}, {}),
        ("tool", {"content_type": "tether_quote", "title": "P", "text": "Sunny", "domain": "p.example"}, {}),
        ("assistant", {"content_type": "hologram", "beam": 3}, {}),
        ("assistant", "Two \ue200cite\ue201", {"metadata": {"content_references": [cited]}}),
    ]
    mapping = {
        str(n): node(str(n - 1) if n else None, role, content, **fields)
        for n, (role, content, fields) in enumerate(steps)
    }
    instructions, thought, call, result, quote, unknown, reply = messages_of({"mapping": mapping})
    assert (instructions.type, instructions.content) == ("system", "Be brief.")
    assert thought.parts == [{"type": "reasoning", "reasoning": "Plan\n\nAdd."}]
    assert call.tool_calls == [{"id": "2", "name": "python", "args": {"input": "1 + 1"}}]
    assert (result.type, result.content, result.tool_call_id) == ("tool", "2", "2")
    assert (quote.content, quote.fields["source_fields"]) == (
        "P\n\nSunny",
        {"content": {"domain": "p.example"}},
    )
    assert unknown.parts[0]["value"]["beam"] == 3
    assert reply.content == "Two ([P](https://example.com))"
    assert reply.parts[0]["annotations"] == [{"type": "citation", "url": "https://example.com", "title": "P"}]


def test_chatgpt_says_when_its_open_branch_is_missing(load, api):
    assert "The branch that was open is not in the file" in load(exports.chatgpt("gone"))
    assert api.thread().texts() == ["Where to in June?"]


def test_claude(load, api):
    report = load([exports.claude(), {"uuid": "empty", "name": "", "chat_messages": []}])
    assert report.startswith("Imported 2 conversations with 5 messages")
    assert "only its name was kept.\n  FILE, line 1, conversation 1, message 1 ('Trips')" in report
    question, call, result, reply = api.thread().messages()
    assert kinds(question) == ["text", "text-plain", "file"]
    assert kinds(call) == ["reasoning", "tool_call"]
    assert call["tool_calls"] == [{"id": result["tool_call_id"], **SEARCH}]
    assert texts([result, reply]) == ["Sunny", "Porto."]
    assert reply["parts"][0]["annotations"][0]["url"] == "https://example.com/p"
    assert others(api.thread(), call) == [["Tromsø."]]


def test_claude_without_parents_is_one_branch():
    messages = [{"uuid": text, "sender": "human", "text": text} for text in ("one", "two")]
    assert [line.parent for line in parse({"uuid": "t", "chat_messages": messages}).lines] == [None, 0]


@pytest.mark.parametrize(
    ("data", "thread_id"), [([exports.openwebui()], "t"), (exports.openwebui()["chat"], "q")]
)
def test_openwebui(load, api, data, thread_id):
    load(data)
    thread = api.thread(thread_id)
    _, question, reply = thread.messages()
    assert thread.texts() == ["Be brief.", "Where to?", "Tromsø."]
    assert kinds(question) == ["text", "image"]
    assert reply["parts"][0] == {"type": "reasoning", "reasoning": "North?"}
    assert (reply["model"], reply["usage"]["total_tokens"]) == ("llama3", 7)
    assert others(thread, reply) == [["Porto."]]
    assert thread.get()["created_at"].startswith("2024-05-01T12:00:00")


@pytest.mark.parametrize("nested", [False, True])
def test_librechat(load, api, nested):
    load(exports.librechat(nested))
    question, call, _, reply = api.thread().messages()
    assert api.thread().texts() == ["Where to?", "", "Sunny", "Porto."]
    assert call["tool_calls"] == [{"id": "c", **SEARCH}]
    assert (question["created_at"], reply["created_at"]) == ("2024-05-01T12:00:00Z", None)
    assert reply["model"] == "gpt-4o"
    assert others(api.thread(), call) == [["Tromsø."]]


def test_sharegpt(load, api):
    assert "field “tools” was left out" in load([exports.sharegpt()])
    _, _, call, result, _ = api.thread().messages()
    assert api.thread().texts() == ["Be brief.", "Where to?", "", "Sunny", "Porto."]
    assert call["tool_calls"] == [{"id": result["tool_call_id"], **SEARCH}]


def test_anthropic(load, api):
    load(exports.anthropic())
    messages = api.thread().messages()
    assert [(each["message_type"], each["content"], each["tool_call_id"]) for each in messages] == [
        ("system", "Be brief.", None),
        ("user", "Where to?", None),
        ("agent", "", None),
        ("tool", "Sunny", "c"),
        ("tool", "Down", "d"),
        ("user", "Well?", None),
        ("agent", "Porto.", None),
    ]
    assert [call["id"] for call in messages[2]["tool_calls"]] == ["c", "d"]
    assert api.thread().get("export/")["messages"][4]["status"] == "error"


@pytest.mark.parametrize("dump", [messages_to_dict, dumpd, lambda each: [one.model_dump() for one in each]])
def test_langchain(load, api, dump):
    messages = [
        HumanMessage("Where to?", name="ada"),
        AIMessage("", tool_calls=[{"id": "c", **SEARCH}], response_metadata={"model_name": "m"}),
        ToolMessage("Sunny", tool_call_id="c"),
        ChatMessage("Too vague.", role="critic"),
    ]
    assert (
        load(dump(messages)) == "Imported 1 conversations with 4 messages; 0 were already here; 0 failed.\n"
    )
    question, call, result, critic = api.thread(Workflow.objects.get().thread_id).messages()
    assert (question["message_type"], question["content"], question["name"]) == ("user", "Where to?", "ada")
    assert (call["tool_calls"], call["model"]) == ([{"id": "c", **SEARCH}], "m")
    assert (result["tool_call_id"], critic["message_type"]) == ("c", "critic")


@pytest.mark.parametrize(
    ("fields", "content", "calls"),
    [
        ({"function_call": {"name": "lookup", "arguments": "{}"}}, "", ["lookup"]),
        (
            {"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "run", "input": "ls"}}]},
            "",
            ["run"],
        ),
        ({"refusal": "No."}, "No.", []),
        ({"parts": ["Yes."]}, "Yes.", []),
        ({"role": "model", "parts": [{"text": "Yes."}]}, "Yes.", []),
        ({"content": "hi", "data": {"k": 1}}, "hi", []),
    ],
)
def test_a_reply_is_not_blank(load, api, fields, content, calls):
    load({"id": "t", "messages": [{"role": "assistant", **fields}]})
    [reply] = api.thread().messages()
    assert (reply["content"], [call["name"] for call in reply["tool_calls"]]) == (content, calls)


@pytest.mark.parametrize("key", ["parent_id", "parentId", "parent"])
def test_siblings_are_found_under_each_spelling(key):
    links = {"q": None, "a": "q", "b": "q"}
    messages = [{"id": own, key: parent, "role": "user", "content": own} for own, parent in links.items()]
    assert [line.parent for line in parse(messages).lines] == [None, 0, 0]


def test_a_message_without_its_parent_is_another_beginning(load, api):
    links = {"q": None, "lost": "gone", "a": "lost"}
    messages = [
        {"id": own, "parent_id": parent, "role": "user", "content": own} for own, parent in links.items()
    ]
    report = load({"id": "t", "messages": messages})
    assert "another beginning.\n  FILE, line 1, message 2" in report
    assert api.thread().texts() == ["lost", "a"]
    assert others(api.thread(), api.thread().message("lost")) == [["q"]]


@pytest.mark.parametrize(
    ("conversation", "message", "note"),
    [
        ({}, {"utterance": "Hello"}, "field “utterance” is stored, but not shown"),
        (
            {},
            {"content": "q", "replies": [{"role": "assistant"}]},
            "field “replies” is stored, but not shown",
        ),
        ({}, {"created_at": "01/02/2024"}, "A date is not shown"),
        ({"title": "x" * 256}, {}, "A title was cut"),
        ({"agent": "theirs"}, {}, "no agent 'theirs' here"),
        ({"metadata": {"x": "x" * 20_000}}, {}, "metadata was left out"),
        ({"system": 5}, {}, "field “system” was left out"),
    ],
)
def test_what_is_not_kept_or_not_shown_is_named(load, conversation, message, note):
    messages = [{"role": "user", **message}, {"role": "assistant", "content": "Hi"}]
    assert note in load({**conversation, "messages": messages})


@pytest.mark.parametrize(
    "sample",
    [
        *(exports.chatgpt_with_image(), exports.claude(), exports.openwebui(), exports.librechat(True)),
        *(exports.sharegpt(), exports.anthropic()),
    ],
    ids=["chatgpt", "claude", "openwebui", "librechat", "sharegpt", "anthropic"],
)
def test_a_value_of_the_wrong_type_is_read_or_refused(sample):
    def mutations(data):
        yield from (None, 1.5, True, "x", [], [None], {"x": []})
        if isinstance(data, dict):
            yield from ({**data, key: each} for key in data for each in mutations(data[key]))
        elif isinstance(data, list):
            yield from (
                [*data[:n], each, *data[n + 1 :]] for n in range(len(data)) for each in mutations(data[n])
            )

    read = refused = 0
    for data in filter(formats.parser_for, mutations(sample)):
        try:
            read += bool(parse(data))
        except Invalid:
            refused += 1
    assert read > 20
    assert refused > 20


def test_a_langchain_type_is_read_in_any_case_or_refused():
    def listed(kind):
        return [{"type": "human", "data": {"content": "q"}}, {"type": kind, "data": {"content": "a"}}]

    assert [message.type for message in messages_of(listed(" AI"))] == ["user", "agent"]
    with pytest.raises(Invalid, match="Message 2 has the role 'robot'"):
        parse(listed("robot"))


@pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)
def test_each_format_can_be_continued_with_a_real_client(load, api, provider):
    samples = [exports.claude(), exports.openwebui(), exports.librechat(False), exports.anthropic()]
    for data in (exports.chatgpt_with_image(), *samples):
        load(data)
        assert api.thread().say("Go on")["status"] == "succeeded"
        assert "Where to" in provider.last
        assert "source_fields" not in provider.last
        Workflow.objects.all().delete()


@pytest.mark.parametrize("time", [3, "0001-01-01T00:00:00Z", "9999-01-01T00:00:00Z"])
def test_an_impossible_date_does_not_date_the_conversation(time):
    transcript = parse([{"role": "user", "content": "q", "timestamp": time}])
    assert (transcript.created_at, transcript.updated_at) == (None, None)


def test_an_id_may_be_written_as_a_data_frame_does():
    lines = parse(
        [{"id": 1.0, "role": "user", "content": "q"}, {"id": 2, "parent_id": 1.0, "role": "assistant"}]
    ).lines
    assert [(line.message.id, line.parent) for line in lines] == [("1", None), ("2", 0)]
