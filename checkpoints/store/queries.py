"""The statements that the ORM cannot express, or that run at every step. Each suits both databases."""

DIALECTS = {
    "postgresql": {
        "bytewise": 'COLLATE "C"',
        "next_header_id": "nextval('checkpoints_checkpointheader_id_seq')",
    },
    "sqlite": {
        "bytewise": "",
        "next_header_id": "(SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence "
        "WHERE name = 'checkpoints_checkpointheader')",
    },
}

# Locks the workflow and, in the same round trip, learns what a write needs to know.
OPEN_WORKFLOW = """
UPDATE workflows_workflow
SET updated_at = %s, write_count = write_count + 1,
    newest_ts = CASE WHEN newest_ts < %s {bytewise} THEN %s ELSE newest_ts END
WHERE owner_id = %s AND thread_id = %s
RETURNING {columns},
    (SELECT everyone FROM {flags} WHERE name = %s),
    (SELECT h.id FROM checkpoints_checkpointheader h
     WHERE h.workflow_id = workflows_workflow.id AND h.lineage = %s AND h.thread_ts = %s),
    {next_header_id}
"""

FIND_WORKFLOW = "SELECT id FROM workflows_workflow WHERE owner_id = %s AND thread_id = %s"

INSERT_HEADER = """
INSERT INTO checkpoints_checkpointheader (
    id, workflow_id, parent_id, lineage, full_size, current_thread, has_blobs, has_legacy,
    thread_ts, parent_ts, checkpoint_ns, channel_keys, body
) VALUES {rows}
"""

INSERT_BLOBS = """
INSERT INTO checkpoints_checkpointblob (workflow_id, header_id, previous_id, action, channel, data)
VALUES {rows}
"""

# As in LangGraph, the first ordinary write stands, and a special one (idx < 0) replaces its like.
INSERT_WRITES = """
WITH sent (task_id, idx, channel, data) AS (VALUES {rows})
INSERT INTO checkpoints_checkpointwrite (workflow_id, lineage, thread_ts, task_id, idx, channel, data)
SELECT w.id, %s, %s, sent.* FROM sent, workflows_workflow w WHERE w.owner_id = %s AND w.thread_id = %s
ON CONFLICT (workflow_id, lineage, thread_ts, task_id, idx)
DO UPDATE SET channel = excluded.channel, data = excluded.data WHERE excluded.idx < 0
RETURNING workflow_id
"""

FIND_WRITES = """
SELECT id, lineage, thread_ts, task_id, idx, channel, data FROM checkpoints_checkpointwrite
WHERE workflow_id = %s AND lineage IN ({lineages}) AND thread_ts IN ({ids}) {channels} ORDER BY id
"""

# The columns are in the order of the model's fields.
FIND_HEADER = """
SELECT id, workflow_id, parent_id, lineage, full_size, current_thread, has_blobs, has_legacy,
    thread_ts, parent_ts, checkpoint_ns, CAST(channel_keys AS TEXT), body
FROM checkpoints_checkpointheader WHERE workflow_id = %s AND lineage = %s {only}
ORDER BY thread_ts DESC LIMIT 1
"""

# A walk takes one row from an index at each step. Left to itself, PostgreSQL may choose to scan a
# table at each step instead, which is quadratic. LATERAL with a LIMIT leaves it no such choice.
_STEP = {
    "postgresql": "CROSS JOIN LATERAL (SELECT * FROM {table} {alias} WHERE {match} LIMIT 1) {alias}",
    "sqlite": "CROSS JOIN {table} {alias} ON {match}",
}


def step(vendor: str, table: str, alias: str, match: str) -> str:
    return _STEP[vendor].format(table=table, alias=alias, match=match)


def chains(vendor: str, count: int) -> str:
    """The blobs to fold for `count` pairs of a header's id and a channel, newest first for each channel.

    Each row ends with the number of their headers that exist.
    Ids only fall along a chain, so a damaged link cannot make it loop.
    """
    blob = "b.workflow_id = %s AND b.header_id = c.previous_id AND b.channel = c.channel AND b.action < 4"
    ids = (
        "= ANY(ARRAY(SELECT header_id FROM chain))"
        if vendor == "postgresql"
        else "IN (SELECT header_id FROM chain)"
    )
    return f"""
    WITH RECURSIVE chain (channel, header_id, previous_id, data) AS (
        SELECT column2, CAST(NULL AS BIGINT), CAST(column1 AS BIGINT), CAST(NULL AS BYTEA)
        FROM (VALUES {", ".join(["(%s, %s)"] * count)}) AS wanted
        UNION ALL
        SELECT c.channel, b.header_id, CASE WHEN b.previous_id < b.header_id THEN b.previous_id END, b.data
        FROM chain c {step(vendor, "checkpoints_checkpointblob", "b", blob)}
    )
    SELECT channel, header_id, data, (SELECT count(*) FROM checkpoints_checkpointheader WHERE id {ids})
    FROM chain WHERE data IS NOT NULL
    """


def ancestors(vendor: str) -> str:
    """A header's id and its ancestors', nearest first, up to a number of them."""
    return f"""
    WITH RECURSIVE path (id, parent_id, distance) AS (
        SELECT id, parent_id, 1 FROM checkpoints_checkpointheader WHERE id = %s
        UNION ALL
        SELECT h.id, h.parent_id, p.distance + 1 FROM path p
        {step(vendor, "checkpoints_checkpointheader", "h", "h.id = p.parent_id")}
        WHERE p.distance < %s
    )
    SELECT id FROM path ORDER BY distance
    """
