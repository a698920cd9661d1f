"""What `import_langgraph` and `export_langgraph` share."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import CommandError

from threadfold.errors import ThreadfoldError, Unavailable
from workflows.management.base import ThreadfoldCommand


class TransferCommand(ThreadfoldCommand):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.failures: Counter[str] = Counter()
        self.items: Counter[str] = Counter()  # of the store, by what became of them

    @contextmanager
    def reporting(self, kind: str, name: str) -> Iterator[None]:
        """Name a thread or an item that cannot be copied, and go on with the others."""
        try:
            yield
        except Unavailable:
            raise
        except (ThreadfoldError, ValueError) as error:  # `ValueError`: neither msgpack nor JSON
            self.failures[kind] += 1
            self.stderr.write(f"{kind.capitalize()} {name!r}: {error}")

    def report_items(self) -> None:
        for outcome, count in self.items.items():
            self.stdout.write(f"Items of the store: {count} {outcome}.")

    def fail_if_incomplete(self) -> None:
        if self.failures:
            counts = " and ".join(f"{count} {kind}s" for kind, count in self.failures.items())
            raise CommandError(f"{counts} were not copied whole.")
