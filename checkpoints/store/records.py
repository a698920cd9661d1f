"""Checkpoints that no graph wrote, such as those of an imported conversation."""

from datetime import UTC, datetime

from checkpoints.encoding.json import json_item
from threadfold.records import Record
from threadfold.values import State


def whole_record(
    thread_id: str, thread_ts: str, parent_ts: str | None, state: State, step: int = -1
) -> Record:
    """A checkpoint that any graph can continue, with nothing left to run."""
    fields = {
        "v": 4,
        "ts": datetime.now(UTC).isoformat(),
        "channel_versions": dict.fromkeys(state, 1),
        "versions_seen": {},
        "updated_channels": None,
    }
    metadata = {"source": "update", "step": step, "parents": {}}
    items = ({key: json_item(value) for key, value in each.items()} for each in (fields, metadata))
    return Record(thread_id, "", thread_ts, parent_ts, next(items), next(items), state)
