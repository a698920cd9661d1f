import io
import json
import random

import pytest
from django.core.management import CommandError, call_command

from checkpoints.models import CheckpointHeader
from tests.support.api import texts
from workflows.models import Workflow

CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"q": 1}'}}
LINEAR = {
    "id": "t",
    "title": "Café",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": " two\r\nlines\u2028\0 "}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "found", "tool_call_id": "c"},
    ],
}


def random_tree(seed):
    rng, messages = random.Random(seed), []
    for n in range(25):
        parent = rng.choice([None, *(each["id"] for each in messages[-6:])])
        messages.append(
            {
                "id": f"m{n}",
                "parent_id": parent,
                "role": rng.choice(["user", "assistant"]),
                "content": f"m{n}",
            }
        )
    rng.shuffle(messages)
    return messages


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(LINEAR, ensure_ascii=False),
        "\ufeff" + json.dumps(LINEAR) + "\r\n\r\n",
        json.dumps([LINEAR], indent=2).replace("\n", "\r\n"),
        "\n\n" + json.dumps(LINEAR, indent=4),
    ],
    ids=["clean", "mark and CRLF", "array", "pretty"],
)
def test_files_as_people_save_them_give_the_same_result(load, api, text):
    assert "Imported 1 conversations with 4 messages" in load(text)
    thread = api.thread()
    assert thread.texts() == ["Be brief.", " two\r\nlines\u2028\0 ", "", "found"]
    assert thread.messages()[2]["tool_calls"] == [{"id": "c", "name": "look", "args": {"q": 1}}]
    assert thread.get()["title"] == "Café"
    assert "Imported 0" in load(LINEAR)
    assert CheckpointHeader.objects.count() == 5


def test_a_conversation_without_an_id_is_imported_once(load):
    load(LINEAR["messages"])
    load({"messages": LINEAR["messages"]})
    assert Workflow.objects.count() == 1


@pytest.mark.parametrize("seed", range(4))
def test_every_leaf_of_a_tree_is_reached_through_branches(load, api, seed):
    messages = random_tree(seed)
    load({"id": "t", "messages": messages})
    thread, parents = api.thread(), {each["id"]: each["parent_id"] for each in messages}
    leaves = [each for each in parents if each not in parents.values()]
    assert thread.texts()[-1] == leaves[-1]

    reached, heads = {}, [thread.get("messages/")["head"]]
    for head in heads:  # the list grows
        branch = thread.messages(head=head)
        assert [parents[text] for text in texts(branch)] == [None, *texts(branch)[:-1]]
        if reached.setdefault(branch[-1]["content"], branch) is branch:
            for message in branch:
                found = thread.branches(message) if message["alternative_count"] else []
                siblings = [
                    each
                    for each in parents
                    if parents[each] == parents[message["content"]] and each != message["content"]
                ]
                assert [each["messages"][0]["content"] for each in found] == siblings
                heads += [each["fork_thread_ts"] for each in found if each["fork_thread_ts"] not in heads]
    assert sorted(reached) == sorted(leaves)


def test_an_export_imports_to_the_same_tree(load, api):
    thread = api.create(thread_id="t")
    thread.say("Say 1", additional_context=[{"id": "f", "category": "file", "content": "x"}])
    thread.say("Help me choose")
    thread.answer(thread.messages()[-1], 1)
    newest = thread.get("messages/")["head"]
    thread.say("Say 2", replace_message_id=thread.message("Say 1")["message_id"])
    thread.say("Say 3", resume_checkpoint_ts=newest)
    export = thread.get("export/")
    assert "Imported 0" in load(export)
    load({**export, "id": "copy"})

    def without_checkpoints(rows):
        return sorted(
            str({key: value for key, value in row.items() if not key.endswith("_ts")}) for row in rows
        )

    copy = api.thread("copy")
    assert without_checkpoints(copy.get("tree/")["nodes"]) == without_checkpoints(
        thread.get("tree/")["nodes"]
    )
    assert without_checkpoints(copy.messages()) == without_checkpoints(thread.messages())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"messages": [', "not valid JSON"),
        ('{"messages": [{"role": "robot"}]}', "role 'robot'"),
        ('{"messages": [{"role": "user", "content": 5}]}', "content of message 1"),
        ('{"messages": [{"role": "user", "id": "a", "parent_id": "a"}]}', "cycle"),
        ('{"id": "t", "messages": [{"role": "user", "content": "other"}]}', "already has this one's id"),
        ('{"title": "no messages"}', "“messages”"),
    ],
)
def test_a_bad_conversation_is_reported_and_the_others_are_imported(user, tmp_path, bad, cause):
    path, errors = tmp_path / "file.jsonl", io.StringIO()
    path.write_text("\n".join([json.dumps(LINEAR), bad, json.dumps({**LINEAR, "id": "last"})]))
    with pytest.raises(CommandError):
        call_command("import_transcripts", path, user="ada", stderr=errors)
    assert f"{path}, line 2: " in errors.getvalue()
    assert cause in errors.getvalue()
    assert sorted(Workflow.objects.values_list("thread_id", flat=True)) == ["last", "t"]


def test_an_imported_conversation_can_be_continued_and_edited(load, api):
    load(LINEAR)
    thread = api.thread()
    thread.say("Say more")
    assert thread.texts()[-3:] == ["found", "Say more", "more"]
    thread.say("Say less", replace_message_id=thread.messages()[1]["message_id"])
    assert thread.texts() == ["Be brief.", "Say less", "less"]
