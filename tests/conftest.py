import gc
import os
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
import uvicorn
from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.contenttypes.management import create_contenttypes
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.backends.postgresql.operations import DatabaseOperations as PostgresOperations
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.dispatch import receiver
from hypothesis import HealthCheck, settings
from waffle.models import Flag as FlagRow

from chat.live.mail import wait_until_sent
from chat.models import Run
from checkpoints.client import RemoteSaver
from checkpoints.savers import DjangoSaver
from config.application import layered
from tests.support import postgres
from tests.support.api import Api
from tests.support.packing import pack_between_calls
from tests.support.providers import Provider
from tests.support.server import THREADFOLD
from threadfold.cache import cache
from workflows.flags import Flag

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
_truncate = PostgresOperations.sql_flush


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=200, help="how often the long kill test kills the server")
    parser.addoption("--transcripts", action="append", metavar="FILE", help="for the upgrade test to import")


def pytest_collection_finish():
    """The garbage collector need not look at the imported modules again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@receiver(connection_created)
def _do_not_wait_for_the_disk(connection, **_):
    """Only in this process. The servers that the fault tests kill keep the product's settings."""
    if connection.vendor == "sqlite":
        connection.connection.execute("PRAGMA synchronous=OFF")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    """Each test ends with a flush, after which Django would create every permission again."""
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    post_migrate.disconnect(create_contenttypes)
    PostgresOperations.sql_flush = _delete_rows


def _delete_rows(operations, style, tables, *, reset_sequences=False, **options):
    """Django empties PostgreSQL with TRUNCATE, which takes three times as long on small tables."""
    if reset_sequences:  # a test of the `flush` command itself
        return _truncate(operations, style, tables, reset_sequences=True, **options)
    return [f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE", *(f"DELETE FROM {each}" for each in tables)]


@pytest.fixture(autouse=True)
def packed_between_calls(request, monkeypatch):
    if is_packed := getattr(request, "param", False):
        pack_between_calls(monkeypatch)
    return is_packed


@pytest.fixture
def permissions(user):
    """For a test that gives some to a user."""
    for app in apps.get_app_configs():
        create_permissions(app, verbosity=0)


@pytest.fixture
def user(transactional_db, django_user_model, settings):
    """Savers write from other threads, so a test cannot live in one transaction."""
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    settings.WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file
    FlagRow.objects.bulk_create([FlagRow(name=flag, everyone=True) for flag in Flag], ignore_conflicts=True)
    yield django_user_model.objects.create_user("ada", "ada@example.com", "correct horse")
    Run.objects.update(status=Run.Status.CANCELLED)
    for thread in threading.enumerate():
        if thread.name == "threadfold-run":
            thread.join(30)
    wait_until_sent()  # or it would land in the next test's outbox
    cache.clear()
    ContentType.objects.clear_cache()


@pytest.fixture
def api(user):
    return Api(user)


@pytest.fixture
def saver(user):
    return DjangoSaver(owner=user)


@pytest.fixture(scope="session")
def running_server(django_db_setup):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(layered(), lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def url(user, running_server):
    """The product's ASGI server, in this process and on the tests' database."""
    return running_server


@pytest.fixture(params=["DjangoSaver", "RemoteSaver"])
def new_saver(request, api):
    """Makes savers of each kind in turn."""
    if request.param == "DjangoSaver":
        return lambda **options: DjangoSaver(owner=api.user, **options)
    url = request.getfixturevalue("url")
    return lambda **options: RemoteSaver(url, api.token, **options)


@pytest.fixture(scope="session")
def own_postgres():
    """A server that a test may fill and restart. The run on PostgreSQL covers these tests."""
    if not os.environ.get("DATABASE_URL"):
        pytest.skip("needs the run on PostgreSQL (set DATABASE_URL)")
    if postgres.binaries() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server programs are missing")
    with postgres.Postgres(durable=False) as server:
        yield server


@pytest.fixture
def own_agents(settings):
    names = ("approval", "nested_approval", "asking", "delta_echo", "hanging")
    settings.THREADFOLD_AGENTS = ",".join(f"{name}=tests.support.graphs:{name}" for name in names)


@pytest.fixture
def provider(request, settings, monkeypatch):
    kind = getattr(request, "param", "openai")
    with Provider() as server:
        settings.THREADFOLD_MODEL = f"{kind}:test-model"
        monkeypatch.setenv(f"{kind.upper()}_BASE_URL", server.url)
        yield server
        server.shutdown()


@pytest.fixture
def env(user):
    """The environment of another process on the tests' database."""
    database = connection.settings_dict
    if connection.vendor == "sqlite":
        url = f"sqlite:///{database['NAME']}"
    else:
        url = urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{database['NAME']}").geturl()
    return {
        **os.environ,
        "DATABASE_URL": url,
        "THREADFOLD_LOG_LEVEL": "warning",
        "THREADFOLD_RUN_LEASE_SECONDS": "3",
    }


@pytest.fixture
def threadfold(tmp_path):
    """Runs the command in a process of its own, by default on a new SQLite installation."""

    def run(*arguments, **variables):
        env = {**os.environ, "THREADFOLD_HOME": str(tmp_path / "home"), "DATABASE_URL": "", **variables}
        result = subprocess.run([*THREADFOLD, *map(str, arguments)], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
