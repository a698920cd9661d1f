"""A request that a provider refuses is sent again in a plainer form, and the reply says what was left out."""

import json

import pytest

from chat.tree.conversation import Conversation
from tests.chat.agents.test_history import (
    PDF,
    PNG,
    agent,
    attached,
    both_providers,
    call,
    result,
    thread_of,
    user,
)
from tests.support.providers import End, Refusal, Thought
from workflows.models import Workflow

PLAN = ("update_plan", '{"steps": ["One"]}')
anthropic = pytest.mark.parametrize("provider", ["anthropic"], indirect=True)


def text_of(request):
    return json.dumps(request["messages"], ensure_ascii=False)


def context_of(size):
    return lambda request: (
        ["It exceeds the available context size."] * (len(text_of(request).encode()) > size)
    )


def refusing(words):
    return lambda request: ["It is invalid."] * (words in text_of(request))


def left_out(thread):
    conversation = Conversation(Workflow.objects.get(pk=thread.id))
    return conversation.fill(conversation.everything())[-1].message.left_out


def state(thread):
    return thread.get("trace/", thread="latest")["channel_values"]["messages"]


@both_providers
def test_a_message_that_is_too_long_loses_its_middle_and_the_chat_goes_on(api, provider):
    provider.rules.append(context_of(16_000))
    log = "First line\n" + "a line of a log\n" * 65_000 + "Last line"
    thread = thread_of(api, [user(log)])
    for question in ("What failed?", "And why?"):
        assert thread.say(question)["error"] is None
        assert all(words in provider.last for words in ("First line", "Last line", question))
        assert "without the middle of 1 long message." in left_out(thread)
    assert state(thread)[0]["content"] == log


def test_a_long_chat_keeps_its_system_prompt_and_its_newest_messages(api, provider):
    provider.rules.append(context_of(12_000))
    turns = [each(f"{n}号 " + "很长的话" * 20) for n in range(100) for each in (user, agent)]
    thread = thread_of(api, [{"role": "system", "content": "Be brief."}, *turns])
    assert thread.say("最后")["error"] is None
    sent = text_of(provider.requests[-1])
    assert [words in sent for words in ("Be brief.", "50号", "99号", "最后")] == [True, False, True, True]
    assert f"without {200 - sent.count('号')} earlier messages." in left_out(thread)
    assert len(state(thread)) == 203


@both_providers
@pytest.mark.parametrize(
    ("bad", "mark"),
    [
        (attached("image", PNG + b"huge", "image/png"), "base64"),
        (attached("file", PDF + b"long", "application/pdf"), "base64"),
        ({"type": "image", "url": "https://example.invalid/gone.png"}, "url"),
    ],
)
def test_a_refused_attachment_becomes_a_note_and_a_newer_one_is_still_sent(api, provider, bad, mark):
    provider.rules.append(refusing(f'{bad[mark]}"'))
    thread = thread_of(api, [user([bad])])
    assert thread.say("What is it?")["error"] is None
    assert "is left out: the model's provider refused it" in provider.last
    assert "without 1 attachment." in left_out(thread)

    good = attached("image", PNG + b"small", "image/png")
    thread = thread_of(api, [user([bad]), agent("No."), user([good])])
    assert thread.say("And this?")["error"] is None
    assert good["base64"] in provider.last
    assert state(thread)[0]["content"] == [bad]


def test_a_rule_that_nobody_knew_of_costs_no_words(api, provider):
    def turns_alternate(request):
        roles = [each["role"] for each in request["messages"][1:]]
        return ["Roles must alternate."] * (roles != ["user", "assistant"] * (len(roles) // 2) + ["user"])

    provider.rules.append(turns_alternate)
    thread = thread_of(api, [agent("Hello"), user("a"), user("b"), call(arguments='{"q": "May"}'), result()])
    assert thread.say("Go on")["error"] is None
    assert all(words in provider.last for words in ("Hello", "a\\n\\nb", "May", "the result"))
    assert (len(provider.requests), left_out(thread)) == (2, None)


@pytest.mark.parametrize(("status", "most_requests"), [(400, 8), (401, 1), (429, 3)])
def test_only_a_refusal_is_tried_again_and_not_for_ever(api, provider, status, most_requests):
    provider.replies += [status] * 20
    assert f"HTTP {status}" in api.create().say("word " * 20_000)["error"]
    assert len(provider.requests) == most_requests


@both_providers
def test_a_planners_reasoning_goes_back_and_its_prompt_never_changes(api, provider):
    revised = ("update_plan", '{"steps": ["Two"]}')
    provider.replies += [
        [Thought("Plan first"), PLAN],
        [Thought("Say so"), "Planned."],
        [Thought("Hm"), revised],
    ]
    thread = api.create(agent="planner")
    assert [thread.say(text)["error"] for text in ("hi", "Change it")] == [None, None]
    assert len(provider.requests) == 4
    assert all(words in provider.last for words in ("Plan first", "Say so", "Hm"))
    assert len({json.dumps(each.get("system") or each["messages"][0]) for each in provider.requests}) == 1


@anthropic
def test_thinking_that_a_summary_made_stale_is_refused_only_once(api, provider, settings):
    thread = api.create(agent="planner")
    provider.replies += [[PLAN], ["word " * 2000], [Thought("Stale"), "Short."]]
    thread.say("hi")
    thread.say("More")
    settings.THREADFOLD_CONTEXT_TOKENS = 2000
    provider.replies += [["A summary."], [Thought("Fresh"), "One."], [Thought("Newest"), "Two."]]
    assert thread.say("Go on")["error"] is None
    assert "without the model's earlier reasoning." in left_out(thread)
    assert 'The plan so far: [{\\"description\\": \\"One\\"' in provider.last

    before = len(provider.requests)
    thread.say("Again")
    thread.say("And again")
    assert (len(provider.requests) - before, left_out(thread)) == (2, None)
    assert "Newest" in provider.last


def long_chat(api, settings):
    settings.THREADFOLD_CONTEXT_TOKENS = 1000
    return thread_of(api, [each(f"Turn {n}. " + "word " * 50) for n in range(10) for each in (user, agent)])


@pytest.mark.parametrize(
    "summaries", [[[Refusal("No.")]], [[]], [["Half", End.LENGTH]], [["Half", End.SILENCE]], [400] * 4]
)
def test_the_history_stays_if_its_summary_is_not_whole(api, provider, settings, summaries):
    thread = long_chat(api, settings)
    provider.replies += summaries
    assert thread.say("Go on")["error"] is None
    assert len(state(thread)) == 22
    assert "Turn 0." in provider.last


def test_a_summary_replaces_only_the_messages_that_the_model_could_read(api, provider, settings):
    thread = long_chat(api, settings)
    provider.replies += [400, ["A summary."]]
    thread.say("Go on")
    summarised, kept = text_of(provider.requests[1]), json.dumps(state(thread))
    assert "A summary." in kept
    assert [(summarised + kept).count(f"Turn {n}.") for n in range(10)] == [2] * 10


def test_chinese_is_summarised_in_time(api, provider, settings):
    settings.THREADFOLD_CONTEXT_TOKENS = 1000
    thread = thread_of(api, [each("很长的话" * 25) for _ in range(7) for each in (user, agent)])
    thread.say("Go on")
    assert "summary" in [each["message_sub_type"] for each in thread.messages()]


def test_a_short_message_that_is_always_refused_does_not_end_the_chat(api, provider):
    provider.rules.append(refusing("forbidden"))
    thread = api.create()
    assert [bool(thread.say(text)["error"]) for text in ("hello", "forbidden", "sorry")] == [
        False,
        True,
        False,
    ]
    assert "without the conversation before your last message" in left_out(thread)
