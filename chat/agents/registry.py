"""The agents by name: `chat`, `planner`, `notes`, and the graphs in `THREADFOLD_AGENTS`."""

import os
import pkgutil
from functools import lru_cache
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from chat.agents import notes, offline
from chat.agents.calls import FaultyCallsMiddleware
from chat.agents.clarification import ClarificationMiddleware
from chat.agents.compaction import CompactionMiddleware
from chat.agents.history import HistoryMiddleware
from chat.agents.planning import PlanMiddleware
from threadfold.errors import Conflict
from workflows.conf import options, own_agents

_PROMPT = "You are a helpful assistant. Answer clearly and briefly, in Markdown."
_MOST_STEPS = 200  # about fifty calls of the model in one turn
_ABILITIES = {"chat": [], "planner": [PlanMiddleware()], "notes": notes.MIDDLEWARE}


class AgentUnavailable(Conflict):
    code = "agent_unavailable"


def graph_for(name: str) -> Pregel:
    if name in own_agents():
        return _own(name, own_agents()[name])
    if name not in _ABILITIES:
        raise AgentUnavailable(f"This server has no agent named {name!r}. See THREADFOLD_AGENTS.")
    endpoints = tuple(os.environ.get(f"{provider}_BASE_URL") for provider in ("OPENAI", "ANTHROPIC"))
    return _built_in(name, options.MODEL, options.MODEL_TIMEOUT, options.CONTEXT_TOKENS, endpoints)


@lru_cache(maxsize=8)
def _built_in(name: str, model_name: str, timeout: float, budget: int, endpoints: object) -> Pregel:
    model = _model(model_name, timeout)
    provider = model_name.partition(":")[0]
    # The first sees a model's reply last, and the last has the final say on a request.
    middleware: list[Any] = [
        FaultyCallsMiddleware(),
        *_ABILITIES[name],
        ClarificationMiddleware(),
        CompactionMiddleware(model, provider, budget, offline.summarise if provider == "offline" else None),
        HistoryMiddleware(provider),
    ]
    return create_agent(model, system_prompt=_PROMPT, middleware=middleware).with_config(
        recursion_limit=_MOST_STEPS
    )


def _model(name: str, timeout: float) -> BaseChatModel:
    if name == "offline":
        return offline.OfflineModel()
    provider, _, model = name.partition(":")
    if provider not in ("openai", "anthropic") or not model:
        raise AgentUnavailable(f"THREADFOLD_MODEL is {name!r}. Use offline, openai:NAME or anthropic:NAME.")
    key, base_url = (os.environ.get(f"{provider.upper()}_{part}") for part in ("API_KEY", "BASE_URL"))
    if not key and not base_url:
        raise AgentUnavailable(f"THREADFOLD_MODEL is {name!r}, but {provider.upper()}_API_KEY is not set.")
    # A local server needs no key, but the clients insist on one.
    settings: dict[str, Any] = {"api_key": key or "none", "timeout": timeout, "max_retries": 2}
    try:
        if provider == "openai":
            from chat.agents.openai import OpenAIModel  # needs the extra

            return OpenAIModel(model=model, **settings)
        return init_chat_model(model, model_provider=provider, **settings)
    except ImportError:
        raise AgentUnavailable(
            f"THREADFOLD_MODEL is {name!r}, which needs Threadfold's `{provider}` extra."
        ) from None


@lru_cache
def _own(name: str, target: str) -> Pregel:
    try:
        graph = pkgutil.resolve_name(target)
        graph = graph.compile() if isinstance(graph, StateGraph) else graph
    except Exception as error:
        raise AgentUnavailable(f"THREADFOLD_AGENTS: {name}={target} cannot be loaded: {error!r}") from error
    if not isinstance(graph, Pregel) or "messages" not in graph.channels:
        raise AgentUnavailable(
            f"THREADFOLD_AGENTS: {name}={target} is not a LangGraph graph with `messages`."
        )
    return graph
