"""Checkpoints that arrive before their parents, and the thread groups that depend on those."""

from collections import defaultdict

from django.db.models import F

from checkpoints.models import CheckpointHeader
from checkpoints.store.ancestry import links_above
from checkpoints.store.reader import Reader
from checkpoints.store.signals import tell_of_rewrite
from threadfold.errors import Invalid
from threadfold.values import State, content_of
from workflows.conf import options
from workflows.db.batches import batches
from workflows.models import Workflow


def thread_group(parent: CheckpointHeader, before: State, after: State) -> int:
    """The parent's group, or the next one where a message channel became shorter."""
    for channel in options.MESSAGE_CHANNELS:
        if channel in before and channel in after:
            old, new = content_of(before[channel]), content_of(after[channel])
            if isinstance(old, list) and isinstance(new, list) and len(new) < len(old):
                return parent.current_thread + 1
    return parent.current_thread


def link_orphans(workflow: Workflow, header: CheckpointHeader, state: State) -> None:
    """Note that a new checkpoint lacks its parent, and link it to the children that came before it."""
    if not workflow.has_orphans:
        if header.parent_ts and not header.parent_id:
            workflow.set_fields(has_orphans=True)
        return
    waiting = workflow.headers.filter(lineage=header.lineage, parent=None, parent_ts=header.thread_ts)
    orphans = list(waiting)
    if not orphans:
        return
    if header.thread_ts in (link.parent_ts for link in links_above(header)):
        raise own_ancestor(header.thread_ts)
    waiting.update(parent=header.pk)
    reader = Reader(workflow, None)
    for orphan in orphans:
        # Format 1 did not note who chose the group, but the server gave every orphan 0.
        if not orphan.thread_given and orphan.current_thread == 0:
            after = reader.values(orphan, options.MESSAGE_CHANNELS)
            _move_groups(workflow, orphan, thread_group(header, state, after))
    tell_of_rewrite(workflow)


def _move_groups(workflow: Workflow, orphan: CheckpointHeader, by: int) -> None:
    """Its descendants counted their groups from it, down to any whose writer named one."""
    if by == 0:
        return
    children = defaultdict(list)
    derived = workflow.headers.filter(lineage=orphan.lineage).exclude(thread_given=True)
    for pk, parent_id in derived.values_list("pk", "parent"):
        children[parent_id].append(pk)
    moving = [orphan.pk]
    for pk in moving:
        moving += children.pop(pk, ())
    for batch in batches(moving, 1000):
        workflow.headers.filter(pk__in=batch).update(current_thread=F("current_thread") + by)


def own_ancestor(thread_ts: str) -> Invalid:
    return Invalid(f"Checkpoint {thread_ts} would be its own ancestor.", field="parent_ts")
