"""What docs/compatibility.md calls public. A later release may add to these lists, and take nothing away."""

import inspect
import pkgutil
import re
import uuid
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class
from django.urls import resolve

DOCS = Path(__file__).parents[2] / "docs"
ERRORS = (
    "BadToken BrokenChain CheckpointConflict Conflict Invalid NotFound RemovalRefused ThreadfoldError "
    "TooLarge Unavailable UnknownParent"
)
IMPORTS = {
    "threadfold": "RemoteSaver areplay replay",
    "threadfold.errors": f"{ERRORS} Deleted",
    "checkpoints.client": "RemoteSaver",
    "checkpoints.savers": "DjangoSaver",
    "checkpoints.errors": ERRORS,
    "workflows.errors": "Conflict Invalid NotFound ThreadfoldError TooLarge Unavailable",
    "chat.clarification": "ClarificationMiddleware",
    "workflows.models": "Workflow",
    "checkpoints.models": "CheckpointHeader CheckpointBlob CheckpointWrite LegacyCheckpoint",
    "chat.models": "Run",
    "workflows.urls": "urlpatterns",
    "checkpoints.urls": "urlpatterns",
    "chat.urls": "urlpatterns api_urlpatterns",
    "config.settings": "INSTALLED_APPS",
}
OLDER_PATHS = ("checkpoints.client", "checkpoints.errors", "workflows.errors")
COMMANDS = {
    "serve": "--host ::1 --port 1 --workers 2 --no-demo",
    "token": "ada --create --expires 3",
    "import_transcripts": "a.json b.json --user ada",
    "import_langgraph": "sqlite:///a --user ada",
    "export_langgraph": "sqlite:///a --user ada 1 2",
    "pack": "--idle-for 3 --dry-run 1 2",
    "unpack": "1 2",
    "convert": "--to legacy 1 2",
    "reindex": "1 2",
    "verify": "1 2",
    "prune": "--older-than 3 --dry-run",
    "worker": "--concurrency 2",
}
SETTINGS = {
    "AGENTS": ("a=b:c", "THREADFOLD_AGENTS", "a=b:c"),
    "ALLOWED_HOSTS": ("a.test", "ALLOWED_HOSTS", ["a.test", "b.test"]),
    "CONTEXT_TOKENS": ("7", "THREADFOLD_CONTEXT_TOKENS", 7),
    "DEBUG": ("true", "DEBUG", True),
    "LISTEN_URL": ("postgresql://a", "THREADFOLD_LISTEN_URL", "postgresql://a"),
    "MAX_BODY_BYTES": ("7", "THREADFOLD_MAX_BODY_BYTES", 7),
    "MAX_CHANNELS": ("7", "THREADFOLD_MAX_CHANNELS", 7),
    "MAX_CHECKPOINT_BYTES": ("7", "THREADFOLD_MAX_CHECKPOINT_BYTES", 7),
    "MAX_MESSAGE_LENGTH": ("7", "THREADFOLD_MAX_MESSAGE_LENGTH", 7),
    "MAX_NAMESPACE_LENGTH": ("7", "THREADFOLD_MAX_NAMESPACE_LENGTH", 7),
    "MAX_NESTING": ("7", "THREADFOLD_MAX_NESTING", 7),
    "MAX_THREAD_ID_LENGTH": ("7", "THREADFOLD_MAX_THREAD_ID_LENGTH", 7),
    "MESSAGE_CHANNELS": ("a,b", "THREADFOLD_MESSAGE_CHANNELS", ["a", "b"]),
    "MODEL": ("openai:a", "THREADFOLD_MODEL", "openai:a"),
    "MODEL_TIMEOUT": ("7.5", "THREADFOLD_MODEL_TIMEOUT", 7.5),
    "RUNNER": ("procrastinate", "THREADFOLD_RUNNER", "procrastinate"),
    "RUN_LEASE_SECONDS": ("7.5", "THREADFOLD_RUN_LEASE_SECONDS", 7.5),
    "SECRET_KEY": ("a", "SECRET_KEY", "a"),
    "TIME_ZONE": ("Europe/Oslo", "TIME_ZONE", "Europe/Oslo"),
    "TURNS_PER_MINUTE": ("7", "THREADFOLD_TURNS_PER_MINUTE", 7),
    "URL": ("http://b.test", "THREADFOLD_URL", "http://b.test"),
}
RUN = uuid.UUID(int=1)
API_ROUTES = {
    "workflows/": "get post",
    "workflows/1/": "get patch delete",
    "workflows/1/checkpoints/": "get post",
    "workflows/1/checkpoints/by_thread_ts/": "get",
    "workflows/1/checkpoint_writes_batch/": "post",
    "workflows/1/trace/": "get",
    "workflows/1/messages/": "get post",
    "workflows/1/branches/": "get",
    "workflows/1/tree/": "get",
    "workflows/1/export/": "get",
    "workflows/1/events/": "get",
    f"workflows/1/runs/{RUN}/": "get",
    f"workflows/1/runs/{RUN}/cancel/": "post",
    f"workflows/1/runs/{RUN}/retry/": "post",
}


@pytest.mark.parametrize("module", IMPORTS)
def test_released_imports_resolve_and_are_documented(module):
    assert [name for name in IMPORTS[module].split() if not hasattr(pkgutil.resolve_name(module), name)] == []
    page = "../CHANGELOG.md" if module in OLDER_PATHS else "compatibility.md"
    assert f"`{module}`" in (DOCS / page).read_text()


def test_the_client_and_the_server_give_the_same_classes():
    pairs = [("threadfold:RemoteSaver", "checkpoints.client:RemoteSaver")]
    pairs += [(f"threadfold.errors:{name}", f"checkpoints.errors:{name}") for name in ERRORS.split()]
    assert [new for new, old in pairs if pkgutil.resolve_name(new) is not pkgutil.resolve_name(old)] == []


def test_the_savers_take_their_released_arguments():
    remote = inspect.signature(pkgutil.resolve_name("checkpoints.client:RemoteSaver"))
    bound = remote.bind(url="u", token="t", serde=None, timeout=1, retries=2)
    assert bound.arguments == remote.bind("u", "t", serde=None, timeout=1, retries=2).arguments
    local = inspect.signature(pkgutil.resolve_name("checkpoints.savers:DjangoSaver"))
    assert local.bind(owner="ada", serde=None).arguments == local.bind("ada", serde=None).arguments


@pytest.mark.parametrize("name", COMMANDS)
def test_released_commands_take_their_options(name):
    parser = load_command_class(get_commands()[name], name).create_parser("threadfold", name)
    assert parser.parse_known_args(COMMANDS[name].split())[1] == []


def test_released_variables_set_their_settings(threadfold):
    variables = {f"THREADFOLD_{name}": text for name, (text, _, _) in SETTINGS.items()}
    printed = dict(re.findall(r"^(\w+) = (.*?)(?:  ###)?$", threadfold("diffsettings", **variables), re.M))
    expected = {setting: repr(value) for _, setting, value in SETTINGS.values()}
    assert {setting: printed.get(setting) for setting in expected} == expected


@pytest.mark.parametrize("path", API_ROUTES)
def test_released_routes_take_their_methods(path):
    assert set(API_ROUTES[path].split()) <= resolve(f"/api/v1/{path}").func.actions.keys()


def test_released_pages_answer(api, client):
    pages = ["/", f"/workflows/{api.create().id}/", "/api/v1/schema/", "/api/v1/docs/", "/healthz"]
    client.force_login(api.user)
    assert {page: client.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
    assert client.get("/accounts/login/").status_code == client.get("/admin/login/").status_code == 200
    assert client.post("/api/graphql", {"query": "{__typename}"}, "application/json").status_code == 200
