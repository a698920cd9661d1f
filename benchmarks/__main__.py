"""Starts a PostgreSQL, runs the measurements, and prints them."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import django
from django.core.management import call_command

from tests.support.postgres import Postgres

PARTS = ("kinds", "short", "peers", "sqlite", "shapes", "forks", "many", "search", "load")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("transcripts", nargs="?", type=Path, help="a transcript file (default: a seeded one)")
    parser.add_argument("--part", choices=PARTS, help="default: all")
    parser.add_argument(
        "--chart",
        type=Path,
        default=Path("dist/size.svg"),
        help="default: %(default)s, and kinds.svg beside it",
    )
    arguments = parser.parse_args()
    if arguments.transcripts and not arguments.transcripts.is_file():
        parser.error(f"there is no file {arguments.transcripts}")
    if not arguments.part:  # a process for each, since Django has one database and caches should start empty
        print(
            "| Measure | Threadfold | Compared with | Result | Target |\n| --- | --- | --- | --- | --- |",
            flush=True,
        )
        for part in PARTS:
            subprocess.run([sys.executable, "-m", "benchmarks", *sys.argv[1:], "--part", part], check=True)
        return
    with Postgres() as postgres, tempfile.TemporaryDirectory() as home:
        url = "" if arguments.part == "sqlite" else postgres.create("threadfold")
        os.environ.update(DJANGO_SETTINGS_MODULE="config.settings", THREADFOLD_HOME=home, DATABASE_URL=url)
        os.environ.update(THREADFOLD_LOG_LEVEL="warning")
        django.setup()
        call_command("migrate", verbosity=0)
        for row in import_module(f"benchmarks.{arguments.part}").measure(postgres, arguments):
            print(f"| {' | '.join(row)} |", flush=True)


main()
