import pytest
from django.test import Client

from tests.chat.runs.conftest import host, host_graph  # noqa: F401
from tests.support.visitor import Visitor


@pytest.fixture
def browser(user):
    """A client that is logged in as the owner."""
    client = Client()
    client.force_login(user)
    return client


@pytest.fixture
def visitor(browser):
    return Visitor(browser)
