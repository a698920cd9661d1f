"""What says which tasks are due at a checkpoint: its channel versions and its `Send`s."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langgraph.checkpoint.serde.types import INTERRUPT, TASKS

from checkpoints.encoding.json import json_item, plain_item
from checkpoints.transfer import json_rows
from threadfold.records import Record
from threadfold.values import (
    NONE,
    Item,
    Value,
    split_unpacked,
    typed,
    unpack,
)

_NO_VALUE = "0"  # the suffix of a version under which nothing is stored. It sorts before every other.


def field_of(record: Record, name: str, kind: type) -> Any:
    """A field of LangGraph's checkpoint, or an empty `kind` if the writer sent anything else."""
    value = plain_item(record.fields.get(name, NONE))
    return value if isinstance(value, kind) else kind()


def with_sends(record: Record, sends: list[Item] | None = None) -> Record:
    """The checkpoint with its `Send`s in their channel, as LangGraph has kept them since version 0.5.

    Before that, `SqliteSaver` had them in the field `pending_sends`, and `PostgresSaver` only in the
    parent's writes, which the caller passes as `sends`.
    """
    if not sends and not field_of(record, "pending_sends", list):
        return record
    fields, versions = dict(record.fields), field_of(record, "channel_versions", dict)
    kind, data = typed(fields.pop("pending_sends", NONE))
    value = sends or (json_rows.value(json.loads(data)) if kind == "json" else split_unpacked(unpack(data)))
    fields["channel_versions"] = json_item({**versions, TASKS: max(versions.values(), key=_order, default=1)})
    return replace(record, fields=fields, values={**record.values, TASKS: value})


def with_text_versions(record: Record, suffix_of: Callable[[Value], str]) -> Record:
    """The checkpoint with versions as LangGraph's savers write them: a number, a full stop and a suffix.

    `PostgresSaver` stores one value for each channel and version. Here two forks, or two turns that an
    earlier release stored, can give one version different values, so the suffix must depend on the value.
    A node has seen the new version of a channel if, and only if, it had seen the old one.
    """
    record = with_sends(record)
    versions = field_of(record, "channel_versions", dict)
    seen = {
        node: each for node, each in field_of(record, "versions_seen", dict).items() if isinstance(each, dict)
    }
    # A value is found only by its version. If a breakpoint had not seen it, the graph would pause again.
    if unversioned := dict.fromkeys(sorted(record.values.keys() - versions.keys()), 0):
        versions |= unversioned
        seen[INTERRUPT] = seen.get(INTERRUPT, {}) | unversioned
    suffixes = {channel: suffix_of(value) for channel, value in record.values.items()}

    def text(channel: str, version: Any) -> str:
        is_current = channel in versions and _order(version) >= _order(versions[channel])
        return f"{_order(version)[0]:032}.{suffixes.get(channel, _NO_VALUE) if is_current else _NO_VALUE}"

    new_fields = {
        # Version 3 differs from 4 only in its `Send`s, which `PostgresSaver` must not look for again.
        "v": number if (number := field_of(record, "v", int)) in (1, 2) else max(number, 4),
        "ts": field_of(record, "ts", str),
        "channel_versions": {channel: text(channel, version) for channel, version in versions.items()},
        "versions_seen": {
            node: {channel: text(channel, version) for channel, version in each.items()}
            for node, each in seen.items()
        },
    }
    return replace(
        record, fields=record.fields | {name: json_item(each) for name, each in new_fields.items()}
    )


def _order(version: Any) -> tuple[int, str]:
    """How a version sorts, whether it is a number or a text that begins with one."""
    number = re.match(r"\d+", str(version))
    return int(number[0]) if number else 0, str(version)
