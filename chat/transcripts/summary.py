"""What an import did: its counts, its failures, and what it left out. The command and the page show it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chat.transcripts.transcript import Note
from workflows.limits import storable
from workflows.models import Workflow

_MOST_FAILURES = 100
_MOST_KINDS = 100
_MOST_PLACES = 20
_OTHER = "Something else was left out or changed."


class Place(NamedTuple):
    """Where in the file a note applies, and the conversation that came from there, if it still exists."""

    where: str
    workflow: Workflow | None

    def __str__(self) -> str:
        title = self.workflow and self.workflow.title[:60]
        return f"{self.where} ({title!r})" if title else self.where


@dataclass
class Summary:
    """It stays small whatever the file's size, and `dataclasses.asdict` makes JSON of it.

    It holds no title and no text of a message, because it outlives their deletion.
    """

    imported: int = 0
    messages: int = 0
    unchanged: int = 0
    failed: int = 0
    failures: list[str] = field(default_factory=list)  # the first few
    note_counts: dict[str, int] = field(default_factory=dict)  # by what the note says
    # The first few of each: the place in the file, and the workflow's id.
    note_places: dict[str, list[tuple[str, int | None]]] = field(default_factory=dict)

    def __str__(self) -> str:
        return (
            f"Imported {self.imported} conversations with {self.messages} messages; "
            f"{self.unchanged} were already here; {self.failed} failed."
        )

    def fail(self, problem: str) -> None:
        self.failed += 1
        if len(self.failures) < _MOST_FAILURES:
            self.failures.append(storable(problem)[:1000])

    def note(self, note: Note, workflow_id: int | None = None) -> None:
        what, where = storable(note.what), storable(note.where)[:500]
        if what not in self.note_counts and len(self.note_counts) >= _MOST_KINDS:
            what, where = _OTHER, f"{where}: {what}"
        self.note_counts[what] = self.note_counts.get(what, 0) + 1
        places = self.note_places.setdefault(what, [])
        if len(places) < _MOST_PLACES:
            places.append((where, workflow_id))

    def notes(self, owner_id: Any) -> list[tuple[str, int, list[Place]]]:
        """What each kind of note says, how often it was made, and the first places."""
        ids = {pk for places in self.note_places.values() for _, pk in places if pk}
        workflows: dict[Any, Workflow] = Workflow.objects.filter(owner=owner_id).in_bulk(ids)
        return [
            (what, count, [Place(where, workflows.get(pk)) for where, pk in self.note_places[what]])
            for what, count in sorted(self.note_counts.items())
        ]
