"""A long workflow that PostgreSQL's statistics have not met yet is still read by its indexes."""

import random

import pytest
from django.db import connection, transaction
from langchain_core.messages import HumanMessage

from chat.tree.conversation import Conversation
from checkpoints.store.chunks import uploads
from tests.support.graphs import put
from threadfold.cache import cache
from workflows.db.statements import query
from workflows.models import Workflow

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs the run on PostgreSQL")


def rows_read(table, work):
    sql = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = %s"
    with transaction.atomic():
        [(before,)] = query(sql, [table])
        work()
        return query(sql, [table])[0][0] - before


def fill_one_analyse_and_fill_another(fill):
    query("TRUNCATE checkpoints_checkpointblob, checkpoints_checkpointchunk")  # dead rows would sway the plan
    fill({"configurable": {"thread_id": "known"}})
    query("ANALYZE")
    return fill({"configurable": {"thread_id": "new"}})


def test_a_page_of_messages_reads_only_its_own_blobs(saver):
    def fill(config):
        messages = []
        with transaction.atomic():
            for n in range(300):
                messages.append(HumanMessage(f"Message {n}", id=str(n)))
                config = put(saver, config, {"messages": messages})

    fill_one_analyse_and_fill_another(fill)
    conversation = Conversation(Workflow.objects.get(thread_id="new"))
    assert rows_read("checkpoints_checkpointblob", lambda: conversation.page(conversation.tip(), 10)) == 10


def test_a_chunk_is_found_by_its_digest_without_reading_the_others(saver, user):
    text = random.Random(0).randbytes(300_000).hex()
    config = fill_one_analyse_and_fill_another(lambda config: put(saver, config, {"x": text}))
    digests = list(Workflow.objects.get(thread_id="new").chunks.values_list("digest", flat=True)[:5])
    assert rows_read("checkpoints_checkpointchunk", lambda: uploads.lacking(user.pk, "new", digests)) == 5
    cache.clear()
    write = [("y", text[:10_000])]
    assert rows_read("checkpoints_checkpointchunk", lambda: saver.put_writes(config, write, "task")) < 30
