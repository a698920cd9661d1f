"""The statements that the ORM cannot express, or that run at every step. Each suits both databases."""

# Locks the workflow and, in the same round trip, learns what a write needs to know.
OPEN_WORKFLOW = """
UPDATE workflows_workflow
SET updated_at = %s, newest_ts = CASE WHEN newest_ts < %s {bytewise} THEN %s ELSE newest_ts END
WHERE owner_id = %s AND thread_id = %s
RETURNING {columns},
    (SELECT everyone FROM {flags} WHERE name = %s),
    (SELECT h.id FROM checkpoints_checkpointheader h
     WHERE h.workflow_id = workflows_workflow.id AND h.lineage = %s AND h.thread_ts = %s)
"""

FIND_WORKFLOW = "SELECT id FROM workflows_workflow WHERE owner_id = %s AND thread_id = %s"

INSERT_HEADER = """
INSERT INTO checkpoints_checkpointheader (
    workflow_id, parent_id, lineage, full_size, current_thread, has_blobs, has_legacy,
    thread_ts, parent_ts, checkpoint_ns, channel_keys, body
) VALUES {rows} ON CONFLICT DO NOTHING RETURNING id
"""

INSERT_BLOBS = """
INSERT INTO checkpoints_checkpointblob (workflow_id, header_id, previous_id, action, channel, data)
VALUES {rows}
"""

# As in LangGraph, the first ordinary write stands, and a special one (idx < 0) replaces its like.
INSERT_WRITES = """
INSERT INTO checkpoints_checkpointwrite (workflow_id, lineage, thread_ts, task_id, idx, task_path, channel, data)
VALUES {rows}
ON CONFLICT (workflow_id, lineage, thread_ts, task_id, idx)
DO UPDATE SET channel = excluded.channel, data = excluded.data WHERE excluded.idx < 0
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

    Ids only fall along a chain, so a damaged link cannot make it loop.
    """
    blob = "b.workflow_id = %s AND b.header_id = c.previous_id AND b.channel = c.channel AND b.action < 4"
    return f"""
    WITH RECURSIVE chain (channel, thread_ts, previous_id, data) AS (
        SELECT column2, CAST(NULL AS TEXT) {'COLLATE "C"' if vendor == "postgresql" else ""},
            CAST(column1 AS BIGINT), CAST(NULL AS BYTEA)
        FROM (VALUES {", ".join(["(%s, %s)"] * count)}) AS wanted
        UNION ALL
        SELECT c.channel, h.thread_ts, CASE WHEN b.previous_id < b.header_id THEN b.previous_id END, b.data
        FROM chain c
        {step(vendor, "checkpoints_checkpointblob", "b", blob)}
        {step(vendor, "checkpoints_checkpointheader", "h", "h.id = b.header_id")}
    )
    SELECT channel, thread_ts, data FROM chain WHERE data IS NOT NULL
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
