import os
import subprocess
from urllib.parse import urlsplit

import pytest
from django.db import connection

from tests.support.server import THREADFOLD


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
