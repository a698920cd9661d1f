import io
import json

import pytest
from django.core.management import CommandError, call_command


@pytest.fixture
def load(user, tmp_path):
    """Imports bytes, text or data with the command, and gives all that it printed."""

    def run(contents, *options, fails=False):
        if not isinstance(contents, bytes):
            contents = (contents if isinstance(contents, str) else json.dumps(contents)).encode()
        path, output = tmp_path / "file.json", io.StringIO()
        path.write_bytes(contents)
        try:
            call_command("import_transcripts", path, *options, user="ada", stdout=output, stderr=output)
        except CommandError:
            assert fails, output.getvalue()
        else:
            assert not fails, output.getvalue()
        return output.getvalue().replace(str(path), "FILE")

    return run
