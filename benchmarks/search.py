"""A search among 10,000 conversations against the plain list, and what its index adds to the database.

Storing them all would take many minutes. So the 100 newest are whole, and each of the others is a workflow
with a copy of the index rows of one of those. A search reads only the index of all but its first results.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import cycle, islice
from typing import Any

from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from langgraph.checkpoint.base import empty_checkpoint

from benchmarks.figures import Row, at_most, duration, medians, size
from benchmarks.replay import conversation
from checkpoints.inspector.sizes import database_size
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from workflows.db import connections, statements
from workflows.db.batches import batches
from workflows.models import SearchState, SearchWords, Workflow
from workflows.search import front_coding
from workflows.search.updating import catch_up

CONVERSATIONS, WHOLE = 10_000, 100
_MESSAGES = 25
_CODE = "QX7RZ9"


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    user, database = User.objects.create_user("search"), connections.current().display_name
    empty = database_size()
    _store_whole(user, arguments)
    stored = database_size() - empty
    catch_up()
    indexed = database_size() - empty
    yield at_most(
        f"{database}: {WHOLE} conversations with their index, against without", size, indexed, stored, 1.15
    )

    counts = Counter(
        word for row in SearchWords.objects.all() for word in front_coding.decode(row.packed) if len(word) > 3
    )
    common = " ".join(word for word, _ in counts.most_common(2))
    _copy_index(user)
    Workflow.objects.latest("updated_at").set_fields(title=f"Booking {_CODE}")
    catch_up()
    statements.query("ANALYZE")

    client = Client(headers={"Host": "localhost"})
    client.force_login(user)

    def get(path: str, query: str) -> None:
        response = client.get(path, {"q": query})
        assert response.status_code == 200
        assert "Nothing matches" not in response.text
        assert '"results":[]' not in response.text

    for name, path in (("the page", "/"), ("`workflows/`", "/api/v1/workflows/")):
        plain, *searches = medians(*(partial(get, path, query) for query in ("", _CODE, common)), rounds=9)
        for kind, time in zip(("a rare word", "the two commonest words"), searches, strict=True):
            label = f"{database}: {kind} in {CONVERSATIONS:,} conversations, against the plain list: {name}"
            yield at_most(label, duration, time, plain, 3)


def _store_whole(user: User, arguments: Namespace) -> None:
    saver = DjangoSaver(user)
    for messages in batches(conversation(arguments.transcripts, WHOLE * _MESSAGES), _MESSAGES):
        head: Any = {"configurable": {"thread_id": Workflow.objects.create(owner=user).thread_id}}
        for count in range(1, len(messages) + 1):
            checkpoint: Any = {**empty_checkpoint(), "channel_values": {"messages": messages[:count]}}
            head = saver.put(head, checkpoint, {}, {})


def _copy_index(user: User) -> None:
    originals = [
        (each.title, list(SearchWords.objects.filter(workflow=each).values_list("packed", flat=True)))
        for each in Workflow.objects.all()
    ]
    earlier = timezone.now() - timedelta(days=1)
    with connections.write_transaction():
        for number, (title, rows) in enumerate(islice(cycle(originals), CONVERSATIONS - WHOLE)):
            updated_at = earlier + timedelta(seconds=number)
            workflow = Workflow.objects.create(
                owner=user, title=title, incremental=True, updated_at=updated_at
            )
            seen = {name: getattr(workflow, name) for name in SearchState.COPIED}
            SearchState.objects.create(workflow=workflow, last_checkpoint=0, config={}, **seen)
            for packed in rows:
                SearchWords.objects.create(workflow=workflow, packed=packed)
