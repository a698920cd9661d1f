import math
import os
import secrets
import socket
from typing import Any

import uvicorn
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import CommandError, CommandParser, call_command
from uvicorn.supervisors import Multiprocess

from chat.engine import graphs, project
from chat.engine.dispatch import check_runner
from chat.transcripts import demo
from workflows import conf, metrics
from workflows.db import connections
from workflows.management.base import ThreadfoldCommand

_SECONDS_FOR_REQUESTS = 5  # how long requests may go on at a shutdown, after the runs have had their time


class Command(ThreadfoldCommand):
    help = "Migrate, then serve Threadfold with a production server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument(
            "--workers", type=int, default=1, help="processes; more than one needs PostgreSQL"
        )
        parser.add_argument(
            "--no-demo", action="store_true", help="create no admin and no demo conversations"
        )

    def _prepare_database(self) -> None:
        with connections.one_process_at_a_time():
            call_command("migrate", verbosity=0)

    def handle(self, *, host: str, port: int, workers: int, no_demo: bool, **options: Any) -> None:
        if workers < 1 or (workers > 1 and not connections.is_postgres()):
            raise CommandError("--workers must be 1, or more with PostgreSQL. Set DATABASE_URL to use that.")
        check_runner()
        metrics.start_afresh()
        graphs.load_all()
        try:
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
        except (OSError, OverflowError) as error:
            raise CommandError(
                f"Cannot listen on {host}:{port}: {error}. Choose another with --port."
            ) from None
        if not no_demo:
            self._set_up_demo()
        connections.release()
        # Links in e-mails need the address. The environment passes it on to the other processes.
        if "THREADFOLD_URL" not in os.environ and conf.options.URL == conf.Options.URL:
            settings.THREADFOLD_URL = os.environ["THREADFOLD_URL"] = f"http://127.0.0.1:{port}"
        self.stdout.write(f"Threadfold is at http://{f'[{host}]' if ':' in host else host}:{port}/")
        self.stdout.flush()
        _serve(host, port, workers)

    def _set_up_demo(self) -> None:
        users = get_user_model().objects
        with connections.one_process_at_a_time(), connections.write_transaction():
            if users.exists():
                return
            password = secrets.token_urlsafe(12)
            demo.create(users.create_superuser("admin", password=password))
        self.stdout.write(f"Log in as admin with password: {password}")
        self.stdout.write("It is shown only this once. `threadfold changepassword admin` sets another.")


def _serve(host: str, port: int, workers: int) -> None:
    application = ":".join(settings.ASGI_APPLICATION.rsplit(".", 1))
    how: dict[str, Any] = {
        "host": host,
        "port": port,
        "workers": workers,
        "log_config": None,
        "access_log": False,
        "timeout_graceful_shutdown": math.ceil(conf.options.STOP_SECONDS) + _SECONDS_FOR_REQUESTS,
        "timeout_worker_healthcheck": 60,  # a worker imports LangChain first
    }
    if workers == 1:
        uvicorn.run(application, **how)
    else:
        project.restore_environment()
        config = uvicorn.Config(application, **how)
        _Supervisor(config, sockets=[config.bind_socket()]).run()


class _Supervisor(Multiprocess):
    """Close the port while the workers stop. Uvicorn leaves it open, so that new clients would hang."""

    def terminate_all(self) -> None:
        super().terminate_all()
        for listener in self.sockets:
            listener.close()
