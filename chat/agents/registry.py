"""The built-in agents: `chat`, `planner` and `notes`."""

from functools import lru_cache
from typing import Any

from langchain.agents import create_agent
from langgraph.pregel import Pregel

from chat.agents import notes
from chat.agents.calls import FaultyCallsMiddleware
from chat.agents.clarification import ClarificationMiddleware
from chat.agents.compaction import CompactionMiddleware
from chat.agents.planning import PlanMiddleware
from chat.agents.providers import AgentUnavailable, chat_model, variables_of
from chat.agents.sending import SendingMiddleware
from workflows.conf import options

_PROMPT = "You are a helpful assistant. Answer clearly and briefly, in Markdown."
_MOST_STEPS = 200  # about fifty calls of the model in one turn
_ABILITIES = {"chat": [], "planner": [PlanMiddleware()], "notes": notes.MIDDLEWARE}


def graph_for(name: str) -> Pregel:
    if name not in _ABILITIES:
        raise AgentUnavailable(f"This server has no agent named {name!r}. See THREADFOLD_AGENTS.")
    settings = options.MODEL, options.MODEL_TIMEOUT, options.MODEL_OPTIONS
    variables = tuple(variables_of(options.MODEL.partition(":")[0]).items())
    return _built_in(name, settings, options.CONTEXT_TOKENS, variables)


@lru_cache(maxsize=8)
def _built_in(name: str, settings: tuple[str, float, str], budget: int, variables: object) -> Pregel:
    """`variables` are only a part of the cache's key. The provider's package reads them itself."""
    model = chat_model(*settings)
    # Middleware is listed outermost first.
    middleware: list[Any] = [
        FaultyCallsMiddleware(),
        *_ABILITIES[name],
        ClarificationMiddleware(),
        CompactionMiddleware(model, budget),
        SendingMiddleware(provider=settings[0].partition(":")[0]),
    ]
    graph = create_agent(model, system_prompt=_PROMPT, middleware=middleware)
    return graph.with_config(recursion_limit=_MOST_STEPS)
