"""A later export adds only what is new."""

from datetime import UTC, datetime

import pytest

from chat.transcripts import fingerprint
from checkpoints.models import CheckpointHeader
from tests.support import exports
from tests.support.api import command
from tests.support.exports import MAY_1, node
from workflows.models import Workflow

# Files, with the `thread_id` and the ends of the checkpoints' ids that the first release gave them.
RELEASED = [
    (
        {
            "messages": [
                {"role": "developer", "content": "Be brief."},
                {
                    "role": " User",
                    "content": [
                        {"type": "text", "text": "a"},
                        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                        "b",
                    ],
                    "additional_context": [{"id": "f", "content": ""}],
                },
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [
                        {"id": "c", "function": {"name": "look", "arguments": '{"q": 1.5}'}},
                        {"id": "d", "function": {"name": "look", "arguments": "{bad"}},
                    ],
                },
                {"role": "tool", "content": "no", "tool_call_id": "c", "status": "error"},
                {"role": "assistant", "function_call": {"name": "look", "arguments": "{}"}},
                {"role": "assistant", "refusal": "No."},
                {"role": "user", "parts": ["Why?"], "id": 7},
            ]
        },
        "705041e69e9884f22cb3a07089056b09",
        "8538bab26f6b ab4cdd2e8998 9fad220a091b 240c1f1a17f1 b6d2c216e75f 67582e41d4b4 da4333a6d60c",
    ),
    (
        {
            "id": "anthropic",
            "system": "Be brief.",
            "messages": [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}],
                },
                {
                    "role": "user",
                    "content": [
                        {"type": "tool_result", "tool_use_id": "c", "content": "found"},
                        {"type": "text", "text": "And?"},
                    ],
                },
            ],
        },
        "anthropic",
        "2e5946fe99b1 534bb33f4573",
    ),
]
ROOT = "0a5cf7b99ae7"


@pytest.mark.parametrize(("data", "thread_id", "keys"), RELEASED, ids=["openai", "anthropic"])
def test_ids_are_those_of_the_first_release(load, data, thread_id, keys):
    load(data)
    assert Workflow.objects.get().thread_id == thread_id
    assert {ROOT, *keys.split()} <= {header.thread_ts[-12:] for header in CheckpointHeader.objects.all()}


def test_a_bare_chat_that_the_first_release_read_as_a_list_gains_its_other_branch(load, api):
    chat = exports.openwebui()["chat"]
    load({"messages": chat["messages"]})
    report = load(chat)
    assert "Imported 1 conversations with 1 messages" in report
    assert "already here but reads differently" in report
    assert Workflow.objects.get().thread_id == fingerprint.of_conversation(chat["messages"])


@pytest.mark.parametrize(
    "data",
    [exports.chatgpt(), exports.claude(), exports.openwebui(), exports.librechat(True), exports.anthropic()],
    ids=["chatgpt", "claude", "openwebui", "librechat", "anthropic"],
)
def test_the_same_file_and_its_export_add_nothing(load, api, data):
    load(data)
    before = CheckpointHeader.objects.count(), Workflow.objects.get().updated_at
    for again in (data, api.thread().get("export/")):
        report = load(again)
        assert report.startswith("Imported 0 conversations with 0 messages; 1 were already here")
        assert "reads differently" not in report
    assert (CheckpointHeader.objects.count(), Workflow.objects.get().updated_at) == before


def test_a_grown_export_adds_its_new_messages_and_opens_its_branch(load, api):
    load(exports.chatgpt())
    more = {"q3": node("a2", "user", "By train?", 2000), "a3": node("q3", "assistant", "Yes.", 2001)}
    assert "Imported 1 conversations with 2 messages" in load(exports.chatgpt("a3", **more))
    assert api.thread().texts() == ["Where to in May?", "Try Porto.", "By train?", "Yes."]
    assert Workflow.objects.get().updated_at == datetime.fromtimestamp(MAY_1 + 2001 * 60 + 0.5, UTC)

    load(exports.chatgpt("a1", **more, a4=node("q2", "assistant", "Oslo.", 2002)))
    assert api.thread().texts() == ["Where to in May?", "Try Tromsø."]
    assert len(api.thread().get("tree/")["nodes"]) == 7


def test_an_empty_conversation_can_gain_messages(load, api):
    load({**exports.claude(), "chat_messages": []})
    load(exports.claude())
    assert api.thread().texts()[-1] == "Porto."


def test_a_first_message_that_was_edited_in_place_becomes_an_alternative(load, api):
    for text in ("Before", "After"):
        load({"id": "t", "messages": [{"id": "u" * 36, "role": "user", "content": text}]})
    assert [(each["content"], each["alternative_count"]) for each in api.thread().messages()] == [
        ("After", 1)
    ]


def test_siblings_that_were_stored_as_one_line_get_their_fork(load, api):
    links = {"q": None, "a": "q", "b": "q"}
    load({"id": "t", "messages": [{"id": own, "role": "user", "content": own} for own in links]})
    messages = [
        {"id": own, "parentId": parent, "role": "user", "content": own} for own, parent in links.items()
    ]
    load({"id": "t", "messages": messages})
    assert api.thread().texts() == ["q", "b"]


def test_a_change_that_is_not_stored_is_named(load):
    def with_image(url):
        return {"id": "t", "messages": [{"role": "user", "content": [{"type": "image", "url": url}]}]}

    load(with_image("https://example.com/1.png"))
    assert "already here but reads differently" in load(with_image("https://example.com/2.png"))


def test_an_old_conversation_that_has_just_arrived_is_not_pruned(load):
    load(exports.chatgpt())
    assert "Deleted 0" in command("prune", "--older-than", 90)
    Workflow.objects.update(imported_at=datetime(2024, 6, 1, tzinfo=UTC))
    load(exports.chatgpt("q3", q3=node("a2", "user", "By train?", 2000)))
    assert "Deleted 0" in command("prune", "--older-than", 90)
    assert Workflow.objects.get().updated_at.year == 2024
