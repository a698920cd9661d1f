"""The entry point of the `threadfold` command."""

import gc
import os
import sys
from importlib import import_module


def prepare_environment() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    # LangGraph reads this once, on import. With it, a graph may load the classes its state declares.
    os.environ.setdefault("LANGGRAPH_STRICT_MSGPACK", "true")


def _load_libraries() -> None:
    """Keep the garbage collector from walking their objects again and again, which slows every command."""
    gc.disable()
    import_module("langchain.agents")
    gc.freeze()
    gc.enable()


def main() -> None:
    prepare_environment()
    _load_libraries()
    # For THREADFOLD_AGENTS. Last on the path, so that a folder named `config` or `chat` hides nothing.
    sys.path.append(os.getcwd())
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line()
    except ImproperlyConfigured as error:  # a mistake in a variable, which needs no traceback
        sys.exit(str(error))
