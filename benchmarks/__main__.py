"""Runs the measurements, each part on a PostgreSQL of its own, and prints them as tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import django
from django.core.management import call_command

from benchmarks import document
from benchmarks.figures import COLUMNS
from tests.support.postgres import Postgres

# With `--jobs`, these run beside each other, the longest first. The others always have the machine alone.
SIDE_BY_SIDE = ("kinds", "shapes", "peers", "forks", "sqlite", "search", "many")
ALONE = ("short", "speed", "load", "sdk")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("transcripts", nargs="?", type=Path, help="a transcript file (default: a seeded one)")
    parser.add_argument("--part", action="append", choices=SIDE_BY_SIDE + ALONE, help="default: all")
    parser.add_argument("--beside", metavar="COMMIT", help="the part `speed` also times this commit")
    parser.add_argument("--jobs", type=int, default=1, help="how many parts may run at once")
    parser.add_argument("--write", action="store_true", help="put the tables and charts into docs/")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.transcripts and not arguments.transcripts.is_file():
        parser.error(f"there is no file {arguments.transcripts}")
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    arguments.charts = document.FOLDER if arguments.write else Path("dist")
    if arguments.child:
        _measure(arguments.child, arguments)
        return
    succeeded: list[bool] = []
    for parts, jobs in ((SIDE_BY_SIDE, arguments.jobs), (ALONE, 1)):
        wanted = [part for part in parts if part in (arguments.part or parts)]
        with ThreadPoolExecutor(jobs) as pool:
            succeeded += pool.map(lambda part: _run(part, write=arguments.write), wanted)
    if not all(succeeded):
        sys.exit("A part of the benchmark failed. Its error is above.")


def _run(part: str, *, write: bool) -> bool:
    """Each part has a process, since Django has one database and caches should start empty."""
    command, started = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--child", part], time.monotonic()
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(f"## {part}, in {time.monotonic() - started:.0f} s\n\n{child.stdout}", flush=True)
    if write and child.returncode == 0:
        document.replace_table(part, child.stdout)
    return child.returncode == 0


def _measure(part: str, arguments: argparse.Namespace) -> None:
    with Postgres() as postgres, tempfile.TemporaryDirectory() as home:
        url = "" if part == "sqlite" else postgres.create("threadfold")
        os.environ.update(DJANGO_SETTINGS_MODULE="config.settings", THREADFOLD_HOME=home, DATABASE_URL=url)
        os.environ.update(THREADFOLD_LOG_LEVEL="warning")
        django.setup()
        call_command("migrate", verbosity=0)
        module = import_module(f"benchmarks.{part}")
        columns = getattr(module, "COLUMNS", COLUMNS)
        for row in (columns, ["---"] * len(columns), *module.measure(postgres, arguments)):
            print(f"| {' | '.join(row)} |")


main()
