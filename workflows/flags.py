"""The waffle flags, evaluated for a workflow's owner, the same inside and outside a request."""

from enum import StrEnum
from typing import Any

import xxhash
from waffle import get_waffle_flag_model

from workflows.db import rows


class Flag(StrEnum):
    INCREMENTAL = "duo_workflow_incremental_checkpoints"
    WRITE_INCREMENTAL_ONLY = "duo_workflow_write_incremental_only"
    READ_INCREMENTAL = "duo_workflow_read_incremental_checkpoints"
    READ_API = "dw_read_blobs_api"
    READ_TRACE = "dw_read_blobs_trace"
    READ_GRAPHQL = "dw_read_blobs_graphql"
    READ_NOTIFICATIONS = "dw_read_blobs_notifications"
    CLARIFICATION = "duo_chat_clarification_question_tool"


_WHERE_LEGACY = "This matters only where legacy checkpoints exist."
WHEN_OFF: dict[str, str] = {
    Flag.INCREMENTAL: "New workflows store legacy checkpoints only. Existing workflows keep their choice.",
    Flag.WRITE_INCREMENTAL_ONLY: "Incremental workflows also write legacy checkpoints, as a way back.",
    Flag.READ_INCREMENTAL: f"Every consumer reads legacy checkpoints. {_WHERE_LEGACY}",
    Flag.READ_API: f"The REST API, the pages and the savers read legacy checkpoints. {_WHERE_LEGACY}",
    Flag.READ_TRACE: f"The trace reads legacy checkpoints. {_WHERE_LEGACY}",
    Flag.READ_GRAPHQL: f"GraphQL reads legacy checkpoints. {_WHERE_LEGACY}",
    Flag.READ_NOTIFICATIONS: f"E-mails read legacy checkpoints. {_WHERE_LEGACY}",
    Flag.CLARIFICATION: "Agents are not offered the clarification tool. Questions already asked still show.",
}


def is_on(name: Flag, owner_id: Any) -> bool:
    """Waffle's own evaluation needs a request for percentages, and caches across processes."""
    flag: Any = rows.first(get_waffle_flag_model(), name=name.value)
    if flag is None:
        return True
    if flag.everyone is not None:
        return bool(flag.everyone)
    owners = flag.users.model._default_manager.filter(pk=owner_id)
    return bool(
        flag.authenticated
        or flag.users.filter(pk=owner_id).exists()
        or any(_qualifies(flag, owner) for owner in owners)
        or xxhash.xxh3_64_intdigest(f"{name}:{owner_id}".encode()) % 1000 < (flag.percent or 0) * 10
    )


def _qualifies(flag: Any, owner: Any) -> bool:
    in_group = hasattr(owner, "groups") and flag.groups.filter(pk__in=owner.groups.all()).exists()
    as_staff = flag.staff and getattr(owner, "is_staff", False)
    return in_group or as_staff or (flag.superusers and getattr(owner, "is_superuser", False))
