"""Which checkpoints and pending writes go with the messages that are deleted."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from chat.erasing.messages import BranchDeletion
from chat.messages.message import read_write
from chat.models import Tip
from chat.tree.strands import place_of
from checkpoints.models import CheckpointHeader
from threadfold.records import Write

Header = CheckpointHeader


class DeletionPlan:
    """The checkpoints and pending writes to delete. Building it is read-only."""

    def __init__(self, deletion: BranchDeletion) -> None:
        self._deletion, self._reader = deletion, deletion.conversation.reader
        everything = sorted(self._reader.headers, key=lambda header: header.thread_ts)
        self._top = {header.pk: header for header in everything if not header.checkpoint_ns}
        self._children: dict[int | None, list[Header]] = defaultdict(list)  # oldest first
        for header in self._top.values():
            self._children[header.parent_id].append(header)
        tips = Tip.objects.filter(strand__workflow=self._reader.workflow)
        self._tips = {tip.pk: place_of(tip) for tip in tips}

        self.headers: set[int] = set()
        self.writes: set[int] = set()
        self.undone: set[str] = set()  # the checkpoints that stay, but lose pending writes

        self._take_branches()
        # Whether a checkpoint that stays holds the messages before the target.
        self.keeps_earlier = (
            deletion.previous.depth == 0
            or deletion.target.alternatives > 0
            or any(place == deletion.previous for pk, place in self._tips.items() if pk not in self.headers)
        )
        self._take_lead_ins()
        self._take_writes()
        self._take_subgraphs([header for header in everything if header.checkpoint_ns])

    @property
    def names(self) -> set[str]:
        """The `thread_ts` of the top-level checkpoints that go."""
        return {header.thread_ts for pk, header in self._top.items() if pk in self.headers}

    def ancestors(self, header: Header) -> Iterator[Header]:
        seen = {header.pk}
        while (parent := self._top.get(header.parent_id or 0)) and parent.pk not in seen:
            seen.add(parent.pk)
            yield (header := parent)

    def _take_branches(self) -> None:
        """Each checkpoint whose branch has the target: also replays of it, and those after a compaction."""
        found = [pk for pk, place in self._tips.items() if place in self._deletion.places]
        for pk in found:
            found += [child.pk for child in self._children[pk] if child.pk not in self._tips]  # damaged ones
        self.headers.update(found)

    def _take_lead_ins(self) -> None:
        """The checkpoints that brought no message, and only led to the target."""
        deletion = self._deletion
        holders = {entry.node.header_id for entry in deletion.kept} | {
            each.header_id for each in deletion.revisions
        }
        spare = self._top.keys() - holders - self.headers
        firsts = [self._top[pk] for pk in self.headers if self._top[pk].parent_id not in self.headers]
        for first in sorted(firsts, key=lambda header: header.thread_ts):
            if self.keeps_earlier:
                self._take_dead_end(first, spare)
            # An input checkpoint holds the message before the channel does. An edit may fork from it.
            if first.parent_id in spare and _source(parent := self._top[first.parent_id]) == "input":
                users = (each for each in self._staying_children(parent) if _uses_input(each))
                if _is_step(first) and not any(users):
                    self.headers.add(parent.pk)
        just_before = (self._top[pk] for pk in spare if self._tips.get(pk) == deletion.previous)
        for step in self._reader.walk(just_before, strict=False):
            if deletion.words.are_in([*step.header.contents.metadata.values()]) or any(
                map(deletion.words.are_in, step.state.values())
            ):
                self.headers.add(step.header.pk)

    def _take_dead_end(self, first: Header, spare: set[int]) -> None:
        """Back to where an alternative forks or, without one, to the start of a run that now says nothing."""
        passed, child = [first], first
        for header in self.ancestors(first):
            if header.pk not in spare or any(each != child for each in self._staying_children(header)):
                return
            if self._has_edit_below(child):
                return
            if not (self._deletion.target.alternatives or _uses_input(child)):
                return
            passed.append(child := header)
            if self._deletion.target.alternatives or _source(header) in ("input", "fork"):
                self.headers.update(each.pk for each in passed)

    def _has_edit_below(self, header: Header) -> bool:
        """An edit of the newest message is an alternative to it, though its checkpoint comes after it."""
        below = [header] if self._tips.get(header.pk) == self._deletion.target.place else []
        for each in below:
            if self._staying_children(each):
                return True
            below += self._children[each.pk]
        return False

    def _staying_children(self, header: Header) -> list[Header]:
        return [child for child in self._children[header.pk] if child.pk not in self.headers]

    def _take_writes(self) -> None:
        """What a step wrote is stored with the checkpoint before it, which may stay."""
        deletion = self._deletion
        before = {self._top[pk].parent_id for pk in self.headers}
        before |= {pk for pk, place in self._tips.items() if place == deletion.previous}
        parents = [header for pk, header in self._top.items() if pk in before and pk not in self.headers]
        digests = {entry.node.digest for entry in deletion.deleted} - {
            entry.node.digest for entry in deletion.kept
        }

        def has_message(write: Write) -> bool:
            is_messages = write.channel == self._reader.workflow.message_channel
            messages = read_write(write.item) if is_messages else []
            return deletion.words.are_in(write.item) or any(
                each and each.digest in digests for each in messages
            )

        for pk, writes in self._reader.writes(parents).items():
            parent, tasks = self._top[pk], {write.task_id for write in writes if has_message(write)}
            needed = {c for child in self._staying_children(parent) for c in child.delta_channels()}
            gone = {
                row
                for write, row in writes.items()
                if write.task_id in tasks or self._led_to_what_goes(parent, write)
            }
            if gone := gone - {row for write, row in writes.items() if write.channel in needed}:
                self.writes |= gone
                self.undone.add(parent.thread_ts)

    def _led_to_what_goes(self, parent: Header, write: Write) -> bool:
        """Of a step that ran twice, the first results are stored, and the last interrupts and answers."""
        children = self._children[parent.pk]
        if any(each.pk in self.headers and write.channel in each.delta_channels() for each in children):
            return True
        steps = list(filter(_is_step, children))
        return bool(steps) and steps[-1 if write.idx < 0 else 0].pk in self.headers

    def _take_subgraphs(self, nested: list[Header]) -> None:
        """Checkpoint by checkpoint, since with `checkpointer=True` all calls share one lineage."""
        by_name = {header.thread_ts: header for header in self._top.values()}
        in_order = list(self._top.values())
        for header in nested:
            parents = header.metadata_value("parents")
            called_at = str(parents.get("", "")) if isinstance(parents, dict) else ""
            if caller := by_name.get(called_at):
                made = _next_after(list(filter(_is_step, self._children[caller.pk])), header.thread_ts)
                owners = [caller, made]
            else:  # `durability="exit"` stores only the last checkpoint of a run
                owners = [_next_after(in_order, called_at or header.thread_ts) or in_order[-1]]
            if any(owner and owner.pk in self.headers for owner in owners):
                self.headers.add(header.pk)


def _next_after(headers: list[Header], thread_ts: str) -> Header | None:
    index = bisect_right(headers, thread_ts, key=lambda header: header.thread_ts)
    return headers[index] if index < len(headers) else None


def _source(header: Header) -> object:
    return header.metadata_value("source")


def _is_step(header: Header) -> bool:
    """Whether the tasks that start from its parent made it."""
    return _source(header) not in ("input", "update", "fork")


def _uses_input(header: Header) -> bool:
    """Whether it goes on with its parent's run, or replays that."""
    return _source(header) not in ("input", "update")
