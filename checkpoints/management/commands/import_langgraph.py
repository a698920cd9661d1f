from collections import defaultdict
from contextlib import closing
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from checkpoints.inspector.sizes import database_size
from checkpoints.transfer.langgraph import import_thread
from checkpoints.transfer.sources import SOURCE_ERRORS, Source, open_source
from threadfold.errors import ThreadfoldError
from workflows.management.base import ThreadfoldCommand, find_user


class Command(ThreadfoldCommand):
    help = "Copy every thread of a PostgresSaver or SqliteSaver database. Safe to stop and run again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("url", help="postgresql://… or sqlite:///PATH; it is only read")
        parser.add_argument("--user", required=True, help="who will own the workflows")

    def handle(self, *, url: str, user: str, **options: Any) -> None:
        owner = find_user(user)
        try:
            with closing(open_source(url)) as source:
                self._import(source, owner.pk)
        except SOURCE_ERRORS as error:
            raise CommandError(
                f"The source cannot be read as a LangGraph saver's database: {error}"
            ) from None

    def _import(self, source: Source, owner_id: Any) -> None:
        threads, size_before = source.threads(), database_size()
        added = failed = 0
        remarks: dict[str, list[str]] = defaultdict(list)  # the threads that each is about
        with tqdm(total=sum(count for _, count in threads), unit=" checkpoints", disable=None) as progress:
            for thread_id, _ in threads:
                try:
                    copied = import_thread(source, thread_id, owner_id, progress.update)
                except (ThreadfoldError, ValueError) as error:  # `ValueError`: neither msgpack nor JSON
                    failed += 1
                    self.stderr.write(f"Thread {thread_id!r}: {error}")
                else:
                    added += copied.added
                    if copied.remark:
                        remarks[copied.remark].append(thread_id)
        self.stdout.write(
            f"Copied {added} checkpoints. {len(threads) - failed} threads are equal to the source."
        )
        for remark, thread_ids in remarks.items():
            self.stdout.write(f"{remark}\n  {len(thread_ids)} threads: {', '.join(map(repr, thread_ids))}")
        if count := source.store_items():
            self.stdout.write(f"Left out: {count} items of a LangGraph store, in the source's table `store`.")
        growth = database_size() - size_before
        megabytes = f"{growth / 1e6:,.2f}" if growth >= 10_000 else "under 0.01"
        self.stdout.write(
            f"Size before: {source.size() / 1e6:,.2f} MB. Size after: {megabytes} MB added here."
        )
        if failed:
            raise CommandError(f"{failed} threads were not copied whole.")
