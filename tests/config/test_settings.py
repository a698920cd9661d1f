import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.support.server import THREADFOLD
from workflows.conf import Options

ROOT = Path(__file__).parents[2]


@pytest.fixture
def settings_with(monkeypatch):
    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"THREADFOLD_{name}", value)
        return runpy.run_path(str(ROOT / "config/settings.py"))

    return load


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("QUOTA_BYTES", "10GB"),
        ("QUOTA_BYTES", "-1"),
        ("STOP_SECONDS", "2m"),
        ("RUN_LEASE_SECONDS", "nan"),
    ],
)
def test_a_bad_number_is_refused_by_name(settings_with, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"THREADFOLD_{name} is '{value}'"):
        settings_with(**{name: value})


@pytest.mark.slow
def test_the_command_reports_it_in_one_line():
    env = {**os.environ, "THREADFOLD_POOL_SIZE": "many", "DATABASE_URL": "postgresql:///unused"}
    result = subprocess.run([*THREADFOLD, "verify"], env=env, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert (result.returncode, line.partition(".")[0]) == (1, "THREADFOLD_POOL_SIZE is 'many'")


def test_a_pool_without_connections_is_refused_by_name(settings_with, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql:///unused")
    with pytest.raises(ImproperlyConfigured, match="THREADFOLD_POOL_SIZE is 0"):
        settings_with(POOL_SIZE="0")


@pytest.mark.parametrize(
    ("url", "backend", "encryption"),
    [
        ("", "dummy", []),
        ("smtps://ada:secret@mail.example.com:465", "smtp", ["EMAIL_USE_SSL"]),
        ("smtps://mail.example.com", "smtp", ["EMAIL_USE_SSL"]),
        ("smtps://mail.example.com:587", "smtp", ["EMAIL_USE_TLS"]),
        ("smtp+tls://mail.example.com:587", "smtp", ["EMAIL_USE_TLS"]),
    ],
)
def test_the_mail_url_decides_the_backend_and_its_encryption(
    settings_with, monkeypatch, url, backend, encryption
):
    monkeypatch.setenv("EMAIL_URL", url)
    loaded = settings_with()
    assert loaded["EMAIL_BACKEND"] == f"django.core.mail.backends.{backend}.EmailBackend"
    assert [name for name in loaded if name.startswith("EMAIL_USE_")] == encryption


def test_an_empty_number_is_the_default(settings_with):
    loaded = settings_with(QUOTA_BYTES="", MAX_BODY_BYTES=" ")
    assert loaded["THREADFOLD_QUOTA_BYTES"] == 0
    assert loaded["DATA_UPLOAD_MAX_MEMORY_SIZE"] == Options.MAX_BODY_BYTES


def test_values_are_read_as_typed(settings_with, monkeypatch, tmp_path):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    loaded = settings_with(
        SECRET_KEY="$ecret", METRICS_TOKEN="$token", MESSAGE_CHANNELS="log, messages,", STOP_SECONDS="1e2"
    )
    assert (loaded["SECRET_KEY"], loaded["THREADFOLD_METRICS_TOKEN"]) == ("$ecret", "$token")
    assert loaded["THREADFOLD_MESSAGE_CHANNELS"] == ["log", "messages"]
    assert loaded["THREADFOLD_STOP_SECONDS"] == 100


def test_the_manual_lists_every_variable_and_no_other():
    in_settings = re.findall(
        r'"(THREADFOLD_[A-Z_]+)"', "".join(map(Path.read_text, ROOT.glob("config/*.py")))
    )
    known = {*in_settings, *(f"THREADFOLD_{name}" for name in Options.__annotations__)}
    listed = set(re.findall(r"THREADFOLD_[A-Z_]+", (ROOT / "docs/configuration.md").read_text()))
    assert listed == known | {"THREADFOLD_CACHE_BYTES"}  # the client reads that one
