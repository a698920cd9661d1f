"""What the search learns from checkpoints: the values from a graph's config, and the errors of its tasks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.dispatch import receiver
from django.utils import timezone
from langgraph.checkpoint.base import EXCLUDED_METADATA_KEYS, CheckpointMetadata
from langgraph.checkpoint.serde.types import ERROR

from checkpoints.encoding.fields import unpack_id
from checkpoints.execution.tasks import error_message
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from checkpoints.store.signals import history_rewritten, task_halted
from threadfold.errors import BrokenChain
from threadfold.records import Write
from workflows.limits import storable
from workflows.models import Workflow
from workflows.search import sources, updating

_LANGGRAPH_KEYS = {*EXCLUDED_METADATA_KEYS, *CheckpointMetadata.__annotations__, "writes", "thread_ts"}
_LANGGRAPH_PREFIXES = ("__", "langgraph_", "lc_", "ls_")
_LONGEST_TEXT = 1000


def errors(workflow: Workflow) -> Iterator[tuple[str, str]]:
    """Each error of a top-level task, after the checkpoint that it started from. A subgraph's rise to one."""
    failed = workflow.writes.filter(lineage=0, channel=ERROR).values_list("thread_ts", flat=True)
    reader = Reader(workflow, None)
    for thread_ts in sorted({unpack_id(bytes(packed)) for packed in failed}):
        if header := reader.find(thread_ts):
            with suppress(BrokenChain):
                messages = map(error_message, reader.writes([header], [ERROR])[header.pk])
                yield from ((thread_ts, message) for message in messages if message)


def _error_texts(workflow: Workflow, after: int) -> Iterator[str]:
    """All of them, since an old checkpoint can get a new error."""
    return (message for _, message in errors(workflow))


def _configs(workflow: Workflow, after: int) -> Iterator[tuple[int, dict[str, Any]]]:
    headers = Reader(workflow, None).headers.filter(lineage=0, pk__gt=after).defer("channel_keys")
    for header in headers.order_by("pk"):
        with suppress(BrokenChain):
            yield header.pk, _config(header)


def _config(header: CheckpointHeader) -> dict[str, Any]:
    keys = (key for key in header.metadata if key not in _LANGGRAPH_KEYS and _is_plain(key))
    values = {key: header.metadata_value(key) for key in keys if not key.startswith(_LANGGRAPH_PREFIXES)}
    return {key: value for key, value in values.items() if _is_plain(value)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_TEXT and storable(value) == value
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


@receiver(task_halted)
def _on_halt(*, workflow: Workflow, writes: Sequence[Write], **_: Any) -> None:
    """An error is a pending write, which `write_count` leaves out. This is how the index notices it."""
    if any(write.channel == ERROR for write in writes):
        workflow.set_fields(updated_at=timezone.now())


@receiver(history_rewritten)
def _on_rewrite(*, workflow: Workflow, **_: Any) -> None:
    updating.forget(workflow)


sources.texts.append(_error_texts)
sources.configs.append(_configs)
