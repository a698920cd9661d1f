import uuid

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from tests.support.api import command


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def theirs(request, tmp_path, user):
    """Each of LangGraph's own savers in turn, on an empty database."""
    if request.param == "sqlite":
        saver_class, store_class, place = SqliteSaver, SqliteStore, f"{tmp_path}/their data.db"
        url = f"sqlite:///{place}"
    else:
        saver_class, store_class = PostgresSaver, PostgresStore
        url = place = request.getfixturevalue("own_postgres").create(f"theirs_{uuid.uuid4().hex}")
    with saver_class.from_conn_string(place) as saver:
        saver.url = url
        saver.run_import = lambda *more: command("import_langgraph", url, "--user", "ada", *more)
        saver.run_export = lambda *more: command("export_langgraph", url, "--user", "ada", *more)
        saver.open_store = lambda: store_class.from_conn_string(place)
        yield saver
