"""A pytest plugin that marks tests by their folder and fixtures. `pyproject.toml` explains the marks."""

import pytest

SLOW_FIXTURES = {"chromium", "env", "threadfold", "own_postgres"}
SLOW_PATHS = (
    "tests/acceptance/test_schema.py",
    "tests/browser/",
    "tests/chat/erasing/test_random_trees.py",
    "tests/checkpoints/store/test_random_graphs.py",
    "tests/production/",
)

# The code under these tests has raw SQL, locks, or a branch for each kind of database.
POSTGRES_FIXTURES = {"own_postgres"}
POSTGRES_PATHS = (
    "tests/chat/live/test_events.py",
    "tests/chat/runs/test_restart.py",
    "tests/chat/search/",
    "tests/chat/store/",
    "tests/chat/tree/",
    "tests/checkpoints/admin/test_guards.py",
    "tests/checkpoints/api/",
    "tests/checkpoints/packing/",
    "tests/checkpoints/store/",
    "tests/production/test_faults.py",
    "tests/production/test_operating.py",
    "tests/workflows/",
)

# These tests run a second time, with every workflow packed before each request and each call of a saver.
PACKED_PATHS = (
    "tests/acceptance/",
    "tests/checkpoints/store/test_conformance.py",
    "tests/checkpoints/store/test_edge_cases.py",
    "tests/checkpoints/store/test_savers.py",
    "tests/client/test_remote_saver.py",
)


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    if test.nodeid.startswith(PACKED_PATHS) and not test.get_closest_marker("never_packed"):
        packed = pytest.param(True, marks=pytest.mark.slow, id="packed")
        metafunc.parametrize("packed_between_calls", [pytest.param(False, id="rows"), packed], indirect=True)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by these marks
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = set(item.fixturenames)
        if fixtures & SLOW_FIXTURES or item.nodeid.startswith(SLOW_PATHS):
            item.add_marker(pytest.mark.slow)
        if fixtures & POSTGRES_FIXTURES or item.nodeid.startswith(POSTGRES_PATHS):
            item.add_marker(pytest.mark.postgres)
