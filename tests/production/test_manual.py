"""The manual's examples, run as a reader runs them.

A `text` block is what the block before it prints, and `…` in it stands for anything. A Python block whose
first line names a file is saved under that name.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.postgres import free_port
from tests.support.server import Process

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
GUIDES = re.findall(r"\]\((.+?)\)", (DOCS / "README.md").read_text().split("## Guides")[1].split("## ")[0])
# These start a server or a Django project of their own. `test_installation.py` follows embedding.md.
TESTED_APART = {"chat.md", "embedding.md", "langgraph-server.md", "production.md"}


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def opening(guide):
    found = blocks((DOCS / guide).read_text().split("\n## ")[0])
    assert found, f"{guide} does not open with an example."
    return found


def follow(found, env, folder):
    printed = ""
    for language, code in found:
        if language == "text":
            assert re.fullmatch(re.escape(code).replace("…", ".*"), printed), printed
        elif name := re.match(r"# (\w+\.py)\n", code):
            (folder / name[1]).write_text(code)
        else:
            program = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
            result = subprocess.run([*program, code], env=env, cwd=folder, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
            printed = result.stdout


def environment(folder):
    """What "Running the examples" sets up, apart from the server's address and the token."""
    return {
        **{name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"},
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(map(str, [DOCS, ROOT, ROOT / "client"])),
        "THREADFOLD_HOME": str(folder / "home"),
        "THREADFOLD_LOG_LEVEL": "warning",
        "DATABASE_URL": "",
    }


@contextmanager
def serving(script, env, folder):
    """Run a script that ends with `threadfold serve`, and give that server's address."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Process(f"cd '{folder}'\n{script.strip()} --port {port}", env=env, program=["bash", "-ec"]) as shell:
        while shell.process.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"{url}/healthz", timeout=60).raise_for_status()
                break
            time.sleep(0.1)
        assert shell.process.poll() is None
        yield url


def with_token(env, url):
    token = subprocess.check_output(["threadfold", "token", "admin"], env=env, text=True).strip()
    return {**env, "THREADFOLD_URL": url, "THREADFOLD_TOKEN": token}


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    """The environment of a terminal beside a new server, which has the demo."""
    folder = tmp_path_factory.mktemp("manual")
    with serving("threadfold serve", environment(folder), folder) as url:
        yield with_token(environment(folder), url)


@pytest.mark.parametrize("guide", [each for each in GUIDES if each not in TESTED_APART])
def test_a_guide_opens_with_a_working_example(guide, terminal, tmp_path):
    follow(opening(guide), terminal, tmp_path)


def test_the_tutorial_works_as_written(own_postgres, terminal, tmp_path):
    (_, setup), *steps = blocks((DOCS / "tutorial.md").read_text())
    assert "export OLD_DATABASE=" in setup
    follow(steps, {**terminal, "OLD_DATABASE": own_postgres.create("tutorial")}, tmp_path)


def test_the_example_of_a_hosted_agent_answers(tmp_path):
    [(_, script)] = opening("chat.md")
    with serving(script, environment(tmp_path), tmp_path) as url:
        token = with_token(environment(tmp_path), url)["THREADFOLD_TOKEN"]
        api = httpx.Client(
            base_url=f"{url}/api/v1/", headers={"Authorization": f"Bearer {token}"}, timeout=60
        )
        messages = f"workflows/{api.post('workflows/', json={'agent': 'trips'}).json()['id']}/messages/"
        api.post(f"{messages}?wait=true", json={"content": "Oslo for 4 nights"})
        assert api.get(messages).json()["results"][-1]["content"] == "You can spend 225 a night."


def test_the_production_example_serves(own_postgres, tmp_path):
    [(_, script)] = opening("production.md")
    assert "postgresql:///threadfold" in script
    script = script.replace("postgresql:///threadfold", f"'{own_postgres.create('production')}'")
    with serving(script, environment(tmp_path), tmp_path) as url:
        assert httpx.get(f"{url}/accounts/login/").headers["Location"].startswith("https://")


def test_the_example_of_a_project_answers_the_sdk(tmp_path):
    (_, script), *steps = opening("langgraph-server.md")
    with serving(script, environment(tmp_path), tmp_path) as url:
        follow(steps, with_token(environment(tmp_path), url), tmp_path)
