from functools import partial

import pytest

from tests.support import pausing


@pytest.fixture
def host(settings, api):
    return partial(pausing.host, settings, api)
