"""Packing everything between a test's calls. `tests/selection.py` lists the tests that also run so."""

import threading
from functools import wraps

from django.db import connection
from django.test import Client

from checkpoints.packing.packing import idle_workflows, pack
from checkpoints.store.local import LocalStore
from threadfold.errors import BrokenChain
from workflows.db.connections import with_db_connection

_one_at_a_time = threading.Lock()


@with_db_connection
def pack_everything():
    """Gives how many workflows it packed. Those with damaged rows stay as they are."""
    idle, count = idle_workflows(0), 0
    for workflow_id in list(idle.values_list("pk", flat=True)):
        try:
            count += bool(pack(workflow_id, idle))
        except BrokenChain:
            continue
    return count


def pack_between_calls(monkeypatch):
    """Before each call of a saver's store, and before each request."""

    def packing_first(call):
        @wraps(call)
        def wrapped(*arguments, **options):
            if not connection.in_atomic_block:
                with _one_at_a_time:
                    pack_everything()
            return call(*arguments, **options)

        return wrapped

    for name in (name for name in vars(LocalStore) if not name.startswith("_")):
        monkeypatch.setattr(LocalStore, name, packing_first(getattr(LocalStore, name)))
    monkeypatch.setattr(Client, "request", packing_first(Client.request))
