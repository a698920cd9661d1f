"""The entry point of the `threadfold` command."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from config import home

# Any other command only reads or changes existing data, and so does `token` without `--create`.
_WORK_WITHOUT_A_DATABASE = {
    "check",
    "diffsettings",
    "help",
    "makemigrations",
    "migrate",
    "sendtestemail",
    "serve",
    "spectacular",
    "version",
}
_EXEMPTING_OPTIONS = {"--create", "--help", "-h", "--version"}
_WRITE_CONVERSATIONS_TO_FILES = {"dumpdata", "export_langgraph"}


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


def _require_database() -> None:
    """Stop in the wrong folder. This runs before the settings load, since they would create a secret key."""
    database = home.database_settings()
    missing = "sqlite" in database["ENGINE"] and not Path(database["NAME"]).is_file()
    if missing and os.environ["DJANGO_SETTINGS_MODULE"] == "config.settings":
        sys.exit(
            f"There is no database at {database['NAME']}. Run this in the server's folder, or set "
            "THREADFOLD_HOME or DATABASE_URL. `threadfold migrate` starts a new database."
        )


def main() -> None:
    prepare_environment()
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    if command not in _WORK_WITHOUT_A_DATABASE and _EXEMPTING_OPTIONS.isdisjoint(sys.argv):
        _require_database()
    if command in _WRITE_CONVERSATIONS_TO_FILES:
        os.umask(0o077)
    _load_libraries()
    # For THREADFOLD_AGENTS. Last on the path, so that a folder named `config` or `chat` hides nothing.
    sys.path.append(os.getcwd())
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line()
    except ImproperlyConfigured as error:  # a mistake in a variable, which needs no traceback
        sys.exit(str(error))
