"""Threadfold's own settings. Each is the Django setting `THREADFOLD_<NAME>`, or the default here."""

from collections.abc import Callable
from typing import Any

from django.conf import settings


class Options:
    URL: str = "http://127.0.0.1:8000"
    MESSAGE_CHANNELS: list = ["ui_chat_log", "messages"]

    MODEL: str = "offline"
    MODEL_TIMEOUT: float = 120.0
    MODEL_OPTIONS: str = ""
    AGENTS: str = ""
    PROJECT: str = ""
    END_USER_READERS: str = ""
    CONTEXT_TOKENS: int = 60_000
    RUNNER: str = "threads"
    LISTEN_URL: str = ""
    RUN_LEASE_SECONDS: float = 15.0
    RUN_RESTARTS: int = 3
    STOP_SECONDS: float = 25.0
    TURNS_PER_MINUTE: int = 300

    METRICS_TOKEN: str = ""
    QUOTA_BYTES: int = 0
    PACK_AFTER_DAYS: float = 0.0

    MAX_BODY_BYTES: int = 32 * 2**20
    MAX_UPLOAD_BYTES: int = 2**30
    MAX_INFLATED_BYTES: int = 4 * 2**30
    MAX_CHECKPOINT_BYTES: int = 128 * 2**20
    MAX_ITEMS: int = 2_000_000
    MAX_NEW_MESSAGES: int = 20_000
    MAX_NESTING: int = 100
    MAX_CHANNELS: int = 1000
    MAX_THREAD_ID_LENGTH: int = 255
    MAX_NAMESPACE_LENGTH: int = 8192
    MAX_MESSAGE_LENGTH: int = 200_000
    MAX_TEXT_LENGTH: int = 1_000_000  # of one text, the characters that are indexed, opened as JSON or drawn

    def __getattribute__(self, name: str) -> Any:
        return getattr(settings, f"THREADFOLD_{name}", super().__getattribute__(name))


options = Options()

# The chat app replaces this, since it is the one that reads `langgraph.json`.
project_graph_names: Callable[[], list[str]] = list


def own_agents() -> dict[str, str]:
    """The user's own graphs: name -> `module:attribute`."""
    pairs = (entry.partition("=") for entry in options.AGENTS.split(",") if entry.strip())
    return {name.strip(): target.strip() for name, _, target in pairs}


def agent_names() -> list[str]:
    return list(dict.fromkeys([*project_graph_names(), "chat", "planner", "notes", *own_agents()]))
