from functools import partial

import pytest

from checkpoints.inspector.verify import verify
from tests.support import pausing
from tests.support.rows import tables_with
from workflows.models import Workflow
from workflows.search import updating


@pytest.fixture
def host(settings, api):
    return partial(pausing.host, settings, api)


@pytest.fixture
def delete():
    def delete(thread, message, status=204):
        place = {name: message[name] for name in ("thread_ts", "message_id")}
        return thread.api.call("DELETE", f"{thread.path}branches/", status=status, **place)

    return delete


@pytest.fixture
def erase(delete):
    """Deletes a message, and checks that a word was stored, is in no row now, and does not come back."""

    def erase(thread, message, word="zanzibar"):
        updating.catch_up()
        before = tables_with(word)
        assert before
        delete(thread, message)
        assert tables_with(word) == set()
        updating.catch_up()
        assert thread.api.get("workflows/", q=word)["results"] == []
        assert verify(Workflow.objects.get(pk=thread.id)) == []
        return before

    return erase
