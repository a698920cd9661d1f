"""The statements that the ORM cannot express, or that run at every step of a graph.

Finding a workflow, a header and its writes through the ORM makes a replay 15% slower, and opening the
workflow through it 80% slower. docs/performance.md has the method.
"""

from functools import cache

from waffle import get_waffle_flag_model

from checkpoints.models import CheckpointHeader
from workflows.db.statements import columns

_HEADER = columns(CheckpointHeader, "h")
# What a write needs of its workflow. The other fields load on first use.
_WORKFLOW = """id, owner_id, thread_id, title, status, incremental, newest_ts, halted_ts, has_orphans,
    message_channel, index_stale, generation, write_count, packed"""
_NEXT_HEADER_ID = "nextval(pg_get_serial_sequence('checkpoints_checkpointheader', 'id'))"


@cache
def open_workflow(vendor: str) -> str:
    """Locks the workflow and, in the same round trip, learns what a write needs to know."""
    bytewise = 'COLLATE "C"' if vendor == "postgresql" else ""
    next_id = _NEXT_HEADER_ID if vendor == "postgresql" else "NULL"
    return f"""
    UPDATE workflows_workflow
    SET updated_at = %(now)s, write_count = write_count + 1,
        newest_ts = CASE WHEN newest_ts < %(top_ts)s {bytewise} THEN %(top_ts)s ELSE newest_ts END
    WHERE owner_id = %(owner_id)s AND thread_id = %(thread_id)s
    RETURNING {_WORKFLOW}, {next_id} AS header_id,
        (SELECT everyone FROM {get_waffle_flag_model()._meta.db_table} WHERE name = %(flag)s) AS flag_is_on,
        (SELECT h.id FROM checkpoints_checkpointheader h
         WHERE h.workflow_id = workflows_workflow.id AND h.lineage = %(lineage)s
           AND h.thread_ts = %(parent_ts)s) AS parent_id
    """


@cache
def lock_workflow(vendor: str) -> str:
    lock = "FOR NO KEY UPDATE" if vendor == "postgresql" else ""  # SQLite has one writer at a time
    return f"""
    SELECT {_WORKFLOW} FROM workflows_workflow
    WHERE owner_id = %(owner_id)s AND thread_id = %(thread_id)s {lock}
    """


def _one_header(workflow_id: str, by_id: bool) -> str:
    only = "AND h.thread_ts = %(thread_ts)s" if by_id else ""
    return f"""
    FROM checkpoints_checkpointheader h WHERE h.workflow_id = {workflow_id} AND h.lineage = %(lineage)s {only}
    ORDER BY h.thread_ts DESC LIMIT 1
    """


@cache
def header(by_id: bool) -> str:
    """The header with a `thread_ts`, or else its lineage's newest."""
    return f"SELECT {_HEADER} {_one_header('%(workflow_id)s', by_id)}"


@cache
def header_of_thread(by_id: bool) -> str:
    """A workflow that is known by its owner and `thread_id`, with its `header` or else with NULLs."""
    return f"""
    SELECT {_HEADER}, w.id AS found_id, w.generation, w.packed,
        (SELECT thread_ts FROM checkpoints_checkpointwrite WHERE workflow_id = w.id AND lineage = %(lineage)s
         ORDER BY thread_ts DESC LIMIT 1) AS last_written
    FROM workflows_workflow w
    LEFT JOIN checkpoints_checkpointheader h ON h.id = (SELECT h.id {_one_header("w.id", by_id)})
    WHERE w.owner_id = %(owner_id)s AND w.thread_id = %(thread_id)s
    """


WORKFLOW_OF_THREAD = """
SELECT id, packed FROM workflows_workflow WHERE owner_id = %(owner_id)s AND thread_id = %(thread_id)s
"""
IS_PACKED = "SELECT 1 FROM workflows_workflow WHERE id = %s AND packed"
CHECKPOINT_NAMES = "SELECT checkpoint_ns, thread_ts FROM checkpoints_checkpointheader WHERE workflow_id = %s"
DELETED_HASHES = "SELECT hashes FROM checkpoints_deletion WHERE thread = %s"

BARE_HEADERS = f"""
SELECT {columns(CheckpointHeader, "h", without=("body", "channel_keys"))}
FROM checkpoints_checkpointheader h WHERE h.id {{among}}
"""

BLOBS = """
SELECT header_id, previous_id, action, channel, data FROM checkpoints_checkpointblob
WHERE workflow_id = %s AND header_id {among}
"""

WRITES_BY_ID = "SELECT id, workflow_id, data FROM checkpoints_checkpointwrite WHERE id {among}"


def writes(channels: int) -> str:
    """The pending writes of some checkpoints of one lineage: to this many `channels`, or with 0 to all."""
    only = f"AND channel IN ({', '.join(['%s'] * channels)})" if channels else ""
    return f"""
    SELECT id, thread_ts, task_id, idx, channel, data FROM checkpoints_checkpointwrite
    WHERE workflow_id = %s AND lineage = %s {only} AND thread_ts {{among}}
    """


# As in LangGraph, the first ordinary write stands, and a special one (idx < 0) replaces its like.
ON_WRITE_CONFLICT = """
ON CONFLICT (workflow_id, lineage, thread_ts, task_id, idx)
DO UPDATE SET channel = excluded.channel, data = excluded.data WHERE excluded.idx < 0
RETURNING workflow_id
"""


@cache
def insert_writes(count: int) -> str:
    """PostgreSQL only. It stores nothing if the workflow is missing, packed, past `top_ts` or has a deletion.

    The subqueries see the database as it was before any wait for the lock, and `w` sees it afterwards. So
    their generations differ if a deletion has just committed.
    """
    rows = ", ".join(f"(%(task_id{n})s, %(idx{n})s, %(channel{n})s, %(data{n})s)" for n in range(count))
    return f"""
    INSERT INTO checkpoints_checkpointwrite (workflow_id, lineage, thread_ts, task_id, idx, channel, data)
    SELECT w.id, %(lineage)s, %(thread_ts)s, sent.* FROM (VALUES {rows}) sent, workflows_workflow w
    WHERE w.owner_id = %(owner_id)s AND w.thread_id = %(thread_id)s AND NOT w.packed
        AND (w.newest_ts COLLATE "C" > %(top_ts)s) IS NOT TRUE
        AND NOT EXISTS (SELECT FROM checkpoints_deletion WHERE thread = %(thread_key)s)
        AND w.generation = (SELECT generation FROM workflows_workflow WHERE id = w.id)
    FOR KEY SHARE OF w
    {ON_WRITE_CONFLICT}
    """


CHUNKS = "SELECT number, data FROM checkpoints_checkpointchunk WHERE workflow_id = %s AND number {among}"
# The subquery hides the workflow from PostgreSQL's statistics. If they lack it, PostgreSQL expects it to
# have one chunk, and reads all of them by their numbers' index.
_BY_DIGEST = "FROM checkpoints_checkpointchunk WHERE workflow_id = (SELECT %s) AND digest {among}"
CHUNKS_BY_DIGEST = f"SELECT digest, number, data {_BY_DIGEST}"
CHUNK_NUMBERS = f"SELECT digest, number {_BY_DIGEST}"
_CHUNKS_OF_ONE = "FROM checkpoints_checkpointchunk WHERE workflow_id = %(workflow_id)s"
LAST_NUMBER_AND_A_DIGEST = f"""
SELECT coalesce((SELECT number {_CHUNKS_OF_ONE} ORDER BY number DESC LIMIT 1), 0),
    (SELECT digest {_CHUNKS_OF_ONE} AND number = %(number)s)
"""
CHUNK_LISTS = "SELECT {key}, data FROM {table} WHERE workflow_id = %s AND substr(data, 1, 1) = %s"


def _joined(vendor: str, table: str, alias: str, match: str) -> str:
    """One step of a recursive query, which takes one row from an index.

    Left to itself, PostgreSQL may choose to scan the table at each step, which is quadratic. LATERAL with
    a LIMIT leaves it no such choice.
    """
    if vendor == "postgresql":
        return f"CROSS JOIN LATERAL (SELECT * FROM {table} {alias} WHERE {match} LIMIT 1) {alias}"
    return f"CROSS JOIN {table} {alias} ON {match}"


@cache
def chains(vendor: str, count: int) -> str:
    """The blobs to fold for `count` channels, newest first for each, and how many of their headers exist.

    Ids only fall along a chain, so a damaged link cannot make it loop.
    """
    starts = ", ".join(f"(%(header_id{n})s, %(channel{n})s)" for n in range(count))
    previous = """b.workflow_id = %(workflow_id)s AND b.header_id = c.previous_id AND b.channel = c.channel
        AND b.action <> %(superseded)s"""
    ids = "SELECT header_id FROM chain"
    in_chain = f"= ANY(ARRAY({ids}))" if vendor == "postgresql" else f"IN ({ids})"
    return f"""
    WITH RECURSIVE chain (channel, header_id, previous_id, data) AS (
        SELECT column2, CAST(NULL AS BIGINT), CAST(column1 AS BIGINT), CAST(NULL AS BYTEA)
        FROM (VALUES {starts}) AS wanted
        UNION ALL
        SELECT c.channel, b.header_id, CASE WHEN b.previous_id < b.header_id THEN b.previous_id END, b.data
        FROM chain c {_joined(vendor, "checkpoints_checkpointblob", "b", previous)}
    )
    SELECT channel, header_id, data, (SELECT count(*) FROM checkpoints_checkpointheader WHERE id {in_chain})
    FROM chain WHERE data IS NOT NULL
    """


@cache
def path(vendor: str) -> str:
    """The header `start` and its ancestors, nearest first, up to `most` of them."""
    wanted = "h.id, h.parent_id, h.thread_ts, h.parent_ts, CAST(h.channel_keys AS TEXT)"
    return f"""
    WITH RECURSIVE path (id, parent_id, thread_ts, parent_ts, channel_keys, distance) AS (
        SELECT {wanted}, 1 FROM checkpoints_checkpointheader h WHERE h.id = %(start)s
        UNION ALL
        SELECT {wanted}, p.distance + 1 FROM path p
        {_joined(vendor, "checkpoints_checkpointheader", "h", "h.id = p.parent_id")}
        WHERE p.distance < %(most)s
    )
    SELECT id, parent_id, thread_ts, parent_ts, channel_keys FROM path ORDER BY distance
    """
