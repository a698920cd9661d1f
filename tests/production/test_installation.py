import os
import re
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx

from tests.support.postgres import free_port
from tests.support.server import THREADFOLD

DOCS = Path(__file__).parents[2] / "docs"


def test_the_first_start_prints_a_login_and_shows_the_demo(tmp_path):
    port = free_port()
    env = {**os.environ, "DATABASE_URL": "", "THREADFOLD_HOME": str(tmp_path / "home")}
    with subprocess.Popen(
        [*THREADFOLD, "serve", "--port", str(port)], env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            printed = "".join(server.stdout.readline() for _ in range(3))
            client = httpx.Client(
                base_url=re.search(r"http://\S+", printed)[0],
                transport=httpx.HTTPTransport(retries=8),
                timeout=60,
            )
            client.get("/accounts/login/")
            form = {"username": "admin", "password": re.search(r"password: (\S+)", printed)[1]}
            page = client.post(
                "/accounts/login/",
                data={**form, "csrfmiddlewaretoken": client.cookies["csrftoken"]},
                follow_redirects=True,
            )
        finally:
            server.terminate()
    assert "4 branches" in page.text
    assert stat.S_IMODE((tmp_path / "home" / "secret_key").stat().st_mode) == 0o600


def test_the_documented_production_settings_pass_djangos_check(threadfold):
    assert "no issues" in threadfold(
        "check", "--deploy", "--fail-level", "WARNING", THREADFOLD_URL="https://chat.example.com"
    )


def test_the_store_works_inside_another_project(tmp_path):
    """It has a `config` package of its own, and users whose key is a UUID. The docs give the settings."""
    documented = re.findall(r"```python\n(.*?)```", (DOCS / "embedding.md").read_text(), re.DOTALL)
    files = {
        "config/__init__.py": "",
        "config/settings.py": f"""
            SECRET_KEY, ALLOWED_HOSTS = "x", ["*"]
            ROOT_URLCONF, AUTH_USER_MODEL = "config.urls", "people.Person"
            DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}}}
            INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "people"]
            exec({documented[0] + documented[2]!r})
        """,
        "config/urls.py": f"urlpatterns = []\n{documented[1]}",
        "people/models.py": """
            import uuid
            from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
            from django.db import models

            class Person(AbstractBaseUser):
                id = models.UUIDField(primary_key=True, default=uuid.uuid4)
                email = models.EmailField(unique=True)
                USERNAME_FIELD, objects = "email", BaseUserManager()
        """,
        "use.py": """
            import sys, django
            django.setup()
            from django.core.management import call_command
            from django.test import Client
            from checkpoints.savers import DjangoSaver
            from people.models import Person
            from tests.support.api import command
            from langgraph.graph import START, MessagesState, StateGraph

            call_command("makemigrations", "people")
            call_command("migrate")
            token = command("token", "ada@example.com", "--create").strip()
            builder = StateGraph(MessagesState).add_node("echo", lambda state: {"messages": ["reply"]})
            graph = builder.add_edge(START, "echo").compile(DjangoSaver(owner=Person.objects.get()))
            for _ in range(2):
                graph.invoke({"messages": ["hi"]}, {"configurable": {"thread_id": "t"}})
            client = Client(headers={"Authorization": f"Bearer {token}"})
            state = client.get("/api/v1/workflows/1/trace/?thread=latest").json()["channel_values"]
            assert [each["content"] for each in state["messages"]] == ["hi", "reply"] * 2
            exec(READING)
            assert messages == state["messages"] and len(history) == 4
            call_command("verify")
            call_command("prune", "--older-than", "0")
            assert "chat" not in sys.modules
        """.replace("READING", repr(documented[3])),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    result = subprocess.run([sys.executable, "use.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Verified 6 checkpoints" in result.stdout
