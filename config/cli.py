"""The entry point of the `threadfold` command."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from config import home

# Any other command only reads or changes existing data, and so does `token` without `--create`.
_CREATE_A_DATABASE = {"serve", "migrate"}
_NEED_NO_DATABASE = {
    "help",
    "version",
    "check",
    "diffsettings",
    "makemigrations",
    "sendtestemail",
    "spectacular",
}
_EXEMPTING_OPTIONS = {"--create", "--help", "-h", "--version"}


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


def _require_database(arguments: list[str]) -> None:
    """Stop in the wrong folder. It runs before the settings load, since they would create a secret key."""
    command = arguments[0] if arguments else "help"
    exempt = command in _CREATE_A_DATABASE | _NEED_NO_DATABASE or _EXEMPTING_OPTIONS.intersection(arguments)
    if not exempt and os.environ["DJANGO_SETTINGS_MODULE"] == "config.settings":
        database = home.database_settings()
        if "sqlite" in database["ENGINE"] and not Path(database["NAME"]).is_file():
            sys.exit(
                f"There is no database at {database['NAME']}. Run this in the server's folder, or set "
                "THREADFOLD_HOME or DATABASE_URL. `threadfold migrate` starts a new database."
            )


def main() -> None:
    prepare_environment()
    _require_database(sys.argv[1:])
    _load_libraries()
    # For THREADFOLD_AGENTS. Last on the path, so that a folder named `config` or `chat` hides nothing.
    sys.path.append(os.getcwd())
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line()
    except ImproperlyConfigured as error:  # a mistake in a variable, which needs no traceback
        sys.exit(str(error))
