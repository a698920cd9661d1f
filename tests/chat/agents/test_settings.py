"""Choosing a model, and passing settings to its provider's package."""

import os
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from chat.agents.history import provider_ready
from chat.agents.providers import AgentUnavailable, chat_model
from tests.support.providers import Page, Thought

both_providers = pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)


@pytest.fixture(autouse=True)
def _no_keys(monkeypatch):
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_AUTH_TOKEN")):
            monkeypatch.delenv(name)


@pytest.mark.parametrize("provider", ["anthropic"], indirect=True)
def test_a_token_and_the_options_reach_the_provider(api, provider, settings, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "abc")
    settings.THREADFOLD_MODEL_OPTIONS = '{"max_tokens": 9000}'
    assert api.create().say("hi")["error"] is None
    assert (provider.headers["Authorization"], provider.headers["X-Api-Key"]) == ("Bearer abc", None)
    assert provider.requests[-1]["max_tokens"] == 9000


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_timeout_holds_between_chunks_and_an_empty_address_is_none(monkeypatch, kind):
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", "abc")
    monkeypatch.setenv(f"{kind.upper()}_BASE_URL", "")
    model = chat_model(f"{kind}:m", 600, "")
    client = model.root_async_client if kind == "openai" else model._async_client  # noqa: SLF001
    assert (model.stream_chunk_timeout, client.timeout, client.base_url.host) == (600, 600, f"api.{kind}.com")
    assert chat_model(f"{kind}:m", 600, '{"stream_chunk_timeout": 5}').stream_chunk_timeout == 5


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("ollama:qwen3:8b", "", "pip install langchain-ollama"),
        ("deepseek:m", "", "pip install langchain-deepseek"),
        ("nobody:m", "", "Supported model providers are: anthropic"),
        ("gpt-4o", "", "PROVIDER:NAME"),
        ("openai:m", "", "OPENAI_API_KEY"),
        ("openai:m", "{max_tokens: 5}", "not valid JSON"),
        ("openai:m", "[]", "must be an object"),
        ("openai:m", '{"api_key": "hunter2", "n": 0}', "n must be at least 1"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, options, words):
    for package in ("langchain_ollama", "langchain_deepseek"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(AgentUnavailable, match=words) as raised:
        chat_model(name, 1, options)
    assert "hunter2" not in str(raised.value)


@both_providers
@pytest.mark.parametrize("status", [200, 404])
def test_a_web_page_in_place_of_a_reply_points_at_the_address(api, provider, settings, status):
    provider.replies.append(Page(status))
    variable = settings.THREADFOLD_MODEL.partition(":")[0].upper() + "_BASE_URL"
    assert api.create().say("hi")["error"].endswith(f"Check the address in {variable}.")


def test_deepseek_gets_its_reasoning_back(api, provider, settings, monkeypatch):
    settings.THREADFOLD_MODEL = "deepseek:deepseek-reasoner"
    monkeypatch.setenv("DEEPSEEK_API_KEY", "abc")
    monkeypatch.setenv("DEEPSEEK_API_BASE", provider.url)
    provider.replies += [[Thought("Plan "), Thought("first"), ("update_plan", '{"steps": ["One"]}')]]
    assert api.create(agent="planner").say("hi")["error"] is None
    assert [each.get("reasoning_content") for each in provider.requests[-1]["messages"][2:]] == [
        "Plan first",
        None,
    ]


def test_geminis_signatures_go_back_to_gemini_alone():
    signed = {"__gemini_function_call_thought_signatures__": {"c": "c2lnbmVk"}}
    reply = AIMessage(
        "",
        tool_calls=[{"id": "c", "name": "f", "args": {}}],
        additional_kwargs=signed,
        response_metadata={"model_provider": "google_genai", "finish_reason": "STOP"},
    )
    history = [HumanMessage("hi"), reply, ToolMessage("done", tool_call_id="c")]
    assert [provider_ready(history, each)[1].additional_kwargs for each in ("google_genai", "openai")] == [
        signed,
        {},
    ]
