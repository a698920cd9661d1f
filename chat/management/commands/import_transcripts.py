from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from chat.transcripts.batch import import_found
from chat.transcripts.files import File
from chat.transcripts.summary import Place, Summary
from workflows.limits import storable
from workflows.management.base import ThreadfoldCommand, find_user

_PLACES_SHOWN = 3


class Command(ThreadfoldCommand):
    help = (
        "Import conversations from JSON, JSON Lines or ZIP files: lists of messages, or the exports of "
        "ChatGPT, Claude, Open WebUI and LibreChat. With -v 2, name every place where something is left out."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
        parser.add_argument("--user", required=True, help="who will own the conversations")

    def handle(self, *, files: list[Path], user: str, verbosity: int, **options: Any) -> None:
        owner, summary = find_user(user), Summary()
        try:
            for path in files:
                try:
                    self._import(path, owner.pk, summary, verbose=verbosity > 1)
                except OSError as error:
                    summary.failed += 1
                    self._report(f"{path}: {error.strerror}.")
        finally:
            self._show(summary, owner.pk)
        if summary.failed:
            raise CommandError("Some input was not imported.")

    def _import(self, path: Path, owner_id: Any, summary: Summary, *, verbose: bool) -> None:
        size = path.stat().st_size
        with (
            path.open("rb") as stream,
            tqdm(desc=path.name, total=size, unit="B", unit_scale=True, disable=None) as bar,
        ):
            file = File(str(path), stream, size)
            for found in file:
                outcome = import_found(owner_id, found, summary)
                if outcome.failure:
                    self._report(outcome.failure)
                for note in outcome.notes if verbose else ():
                    self._report(f"{Place(note.where, outcome.workflow)}: {note.what}")
                bar.update(int(file.progress * size) - bar.n)

    def _report(self, problem: str) -> None:
        with tqdm.external_write_mode():
            self.stderr.write(storable(problem))

    def _show(self, summary: Summary, owner_id: Any) -> None:
        self.stdout.write(str(summary))
        for what, count, places in summary.notes(owner_id):
            self.stdout.write(what)
            for place in places[:_PLACES_SHOWN]:
                self.stdout.write(f"  {place}")
            if count > _PLACES_SHOWN:
                self.stdout.write(f"  and {count - _PLACES_SHOWN:,} more, which -v 2 lists")
