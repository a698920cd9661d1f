"""Schemathesis against the OpenAPI schema: no 500, and every answer is as the schema says."""

import subprocess
import sys

import pytest

from chat.transcripts import demo
from tests.support.api import command


@pytest.mark.never_packed
def test_the_schema_is_valid_and_has_no_warnings(user):
    assert "/api/v1/workflows/{id}/branches/" in command("spectacular", "--validate", "--fail-on-warn")


@pytest.mark.parametrize("examples", [8, pytest.param(400, marks=pytest.mark.soak)])
def test_schemathesis_finds_nothing(api, url, tmp_path, examples):
    demo.create(api.user)
    # Most calls go to a workflow that exists, so that they get past the 404.
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.id" = {api.thread("demo-branches").id}\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    arguments = [
        *("run", f"{url}/api/v1/schema/", "--header", f"Authorization: Bearer {api.token}"),
        *("--checks", checks, "--phases", "fuzzing" if examples < 100 else "coverage,fuzzing"),
        *("--max-examples", str(examples), "--seed", "1", "--suppress-health-check", "all"),
        *("--exclude-path-regex", "events"),  # it never ends
        *("--exclude-name", "DELETE /api/v1/workflows/{id}/"),  # the rest would find nothing
    ]
    result = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert " passed" in result.stdout
