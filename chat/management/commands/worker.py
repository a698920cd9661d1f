import asyncio
from typing import Any

from django.core.management import CommandError, CommandParser

from chat.engine import graphs
from chat.engine.dispatch import start_janitor
from workflows.db import connections
from workflows.management.base import ThreadfoldCommand


class Command(ThreadfoldCommand):
    help = "Run agent turns from the PostgreSQL queue, for servers with THREADFOLD_RUNNER=procrastinate."
    sets_up_empty_database = True  # it may start before the first server

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--concurrency", type=int, default=8, help="turns at a time (default: 8)")

    def handle(self, *, concurrency: int, **options: Any) -> None:
        if not connections.is_postgres():
            raise CommandError("A worker needs PostgreSQL. Set DATABASE_URL.")
        if concurrency < 1:
            raise CommandError("--concurrency must be at least 1.")
        from chat.tasks import work  # its app is installed only on PostgreSQL

        graphs.load_all()
        connections.release()
        start_janitor()
        asyncio.run(work(concurrency))
