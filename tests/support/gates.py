"""Holding an agent at a named place. It and the test talk through files, so it can be in any process."""

import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.api import eventually

_FOLDER = Path(os.environ["THREADFOLD_HOME"]) / "gates"


def gate(name):
    """Note a visit, and wait if the test asked for that."""
    with (_FOLDER / "visits").open("a") as file:
        print(name, file=file)
    with suppress(FileNotFoundError):
        held = (_FOLDER / f"{name}.closed").rename(_FOLDER / f"{name}.held")
        while held.exists():
            time.sleep(0.01)


class Gates:
    def close(self, name):
        """Hold the next visitor, and only that one."""
        (_FOLDER / f"{name}.closed").touch()

    def wait_for(self, name):
        eventually((_FOLDER / f"{name}.held").exists, 120)

    def open(self, name):
        (_FOLDER / f"{name}.held").unlink()

    @property
    def visits(self):
        return (_FOLDER / "visits").read_text().split()


@contextmanager
def open_gates():
    _FOLDER.mkdir()
    (_FOLDER / "visits").touch()
    try:
        yield Gates()
    finally:
        shutil.rmtree(_FOLDER)
