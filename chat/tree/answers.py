"""The answers to interrupts that lie on a branch, each with the message that it follows."""

from collections.abc import Set

from langgraph.checkpoint.serde.types import INTERRUPT, RESUME

from chat.models import Tip
from chat.tree.conversation import Conversation
from checkpoints.encoding.fields import unpack_id
from checkpoints.execution.answers import Answer, recorded, taken_outside
from checkpoints.execution.step import PendingStep
from checkpoints.execution.tasks import ANSWER
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from workflows.db.batches import batches
from workflows.models import Workflow


def branch_answers(
    conversation: Conversation, tip: Tip, step: PendingStep, first: int, last: int
) -> list[tuple[int, Answer]]:
    """The answers that follow a branch's messages `first` to `last`, each with that message's depth."""
    newest = [(tip.depth, answer) for answer in step.answers] if last >= tip.depth else []
    return _earlier_answers(conversation, tip, first, last) + newest


def _earlier_answers(conversation: Conversation, tip: Tip, first: int, last: int) -> list[tuple[int, Answer]]:
    """The answers on the way to a tip that follow its messages `first` to `last`, each with that depth."""
    reader = conversation.reader
    depths = _interrupted_steps(conversation.workflow, first if first > 1 else 0, last)
    steps = _steps_taken(reader, tip, depths.keys())
    all_writes = reader.writes(steps, [INTERRUPT, RESUME, ANSWER])
    found = []
    for header in steps:
        writes = list(all_writes[header.pk])
        outside = taken_outside(reader, header, writes, step_ended=True)
        found += [(depths[header.pk], answer) for answer in (*outside, *recorded(writes).values())]
    return found


def _interrupted_steps(workflow: Workflow, first: int, last: int) -> dict[int, int]:
    """By header id, on any branch: the depth of each checkpoint that may have waited for an answer."""
    if not workflow.halted_ts or not workflow.writes.filter(channel__in=[RESUME, ANSWER]).exists():
        return {}
    asked = workflow.writes.filter(lineage=0, channel=INTERRUPT).values_list("thread_ts", flat=True)
    depths: dict[int, int] = {}
    for names in batches([unpack_id(bytes(each)) for each in asked.distinct()], 500):
        tips = Tip.objects.filter(header__workflow=workflow, header__lineage=0, header__thread_ts__in=names)
        depths.update(tips.filter(depth__range=(first, last)).values_list("pk", "depth"))
    return depths


def _steps_taken(reader: Reader, tip: Tip, among: Set[int]) -> list[CheckpointHeader]:
    """Those of these checkpoints whose step the branch went through, oldest first.

    The message tree cannot tell: branches with different answers can share the messages that follow.
    """
    if among <= {tip.pk}:
        return []
    parents = dict(reader.headers.filter(lineage=0).values_list("pk", "parent"))
    children, at = {}, tip.pk
    while parent := parents.pop(at, None):
        if parent in among:
            children[parent] = at
        at = parent
    headers = reader.headers.in_bulk([*children, *children.values()])
    # Any other child is a fork that left the step, and its answers, behind.
    went_on = {pk for pk, header in headers.items() if header.metadata_value("source") == "loop"}
    return [headers[pk] for pk in reversed(children) if pk in headers and children[pk] in went_on]
