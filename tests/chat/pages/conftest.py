import pytest
from django.test import Client


@pytest.fixture
def browser(user):
    """A client that is logged in as the owner."""
    client = Client()
    client.force_login(user)
    return client
