"""A throwaway PostgreSQL. `python -m tests.support.postgres COMMAND…` gives a command its `DATABASE_URL`."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Self

import psycopg


def binaries() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(each).resolve().parent for each in found if each), None)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Postgres:
    def __init__(self, *, durable: bool = True) -> None:
        self._options = "" if durable else "-c fsync=off"
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.port = free_port()

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp(prefix="threadfold-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c max_connections=200 {self._options}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self) -> None:
        """As in a crash: without a checkpoint."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def create(self, name: str) -> str:
        """Make a database, and give its URL."""
        server = f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        folder = binaries()
        if folder is None:
            raise SystemExit(
                "PostgreSQL's server programs were not found. Install them, or put initdb on the PATH."
            )
        subprocess.run(
            [folder / program, *arguments],
            cwd=self._folder,
            user=self._user,
            check=True,
            stdout=subprocess.DEVNULL,
        )


if __name__ == "__main__":
    with Postgres(durable=False) as postgres:
        sys.exit(
            subprocess.call(sys.argv[1:], env={**os.environ, "DATABASE_URL": postgres.create("threadfold")})
        )
