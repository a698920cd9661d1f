from collections import Counter
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from chat.transcripts.formats.openai import conversations, parse
from chat.transcripts.importer import import_transcript
from workflows.errors import ThreadfoldError
from workflows.management.base import ThreadfoldCommand, find_user


class Command(ThreadfoldCommand):
    help = "Import conversations from JSON or JSON Lines files in OpenAI's chat format."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
        parser.add_argument("--user", required=True, help="who will own the conversations")

    def handle(self, *, files: list[Path], user: str, **options: Any) -> None:
        owner = find_user(user)
        self._counts: Counter[str] = Counter()
        for path in files:
            try:
                self._import(path, path.read_text("utf-8-sig"), owner.pk)
            except OSError as error:
                self._report(f"{path}: {error.strerror}.")
            except UnicodeDecodeError as error:
                self._report(f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8.")
        counts = self._counts
        self.stdout.write(
            f"Imported {counts['imported']} conversations with {counts['messages']} messages; "
            f"{counts['unchanged']} were already here; {counts['failed']} failed."
        )
        if counts["failed"]:
            raise CommandError("Some input was not imported.")

    def _import(self, path: Path, text: str, owner_id: Any) -> None:
        if not text.strip():
            self._report(f"{path}: the file is empty.")
        with tqdm(desc=path.name, total=len(text), unit="B", unit_scale=True, disable=None) as progress:
            for position, data, end in conversations(text):
                try:
                    _, added = import_transcript(owner_id, parse(data))
                    self._counts.update({"imported" if added else "unchanged": 1, "messages": added})
                except ThreadfoldError as error:
                    self._report(f"{path}, {position}: {error}")
                progress.update(end - progress.n)

    def _report(self, problem: str) -> None:
        self._counts["failed"] += 1
        with tqdm.external_write_mode():
            self.stderr.write(problem)
