import uuid
from functools import partial

import pytest

from tests.support import pausing


@pytest.fixture
def host(settings, api):
    return partial(pausing.host, settings, api)


@pytest.fixture
def host_graph(host, monkeypatch):
    """Hosts a test's own graph. The server keeps each agent that it has loaded, so each gets a new name."""

    def create(graph):
        name = f"own_{uuid.uuid4().hex}"
        monkeypatch.setattr(pausing, name, graph, raising=False)
        return host(name)

    return create
