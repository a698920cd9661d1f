"""A LangGraph project: its `langgraph.json`, its environment, and the objects that the file names."""

import importlib.util
import json
import logging
import os
import re
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from dotenv import dotenv_values
from pydantic import BaseModel, ValidationError

from threadfold.errors import Invalid
from workflows.conf import options

logger = logging.getLogger("threadfold")

# The keys of `langgraph.json`, with a dot between a section and a key in it. Any other key gets a warning.
_SECTIONS = ("auth", "http", "store")
_IMPLEMENTED = ("graphs", "env", "dependencies", "auth.path", "store.index")
_IRRELEVANT = (
    *("$schema", "python_version", "api_version", "base_image", "image_distro", "dockerfile_lines"),
    *("pip_config_file", "pip_installer", "keep_pkg_tools", "source", "_INTERNAL_docker_tag"),
    *("auth.openapi", "auth.disable_studio_auth", "auth.cache"),
)
_REFUSED = ("encryption", "checkpointer", "node_version", "store.*", "auth.*", "http.app", "http.disable_*")

_OUR_PACKAGES = ("chat", "checkpoints", "config", "workflows")
_importing = threading.RLock()
_shell_values: dict[str, str | None] = {}  # of the variables that the project's `env` has replaced


class _Graph(BaseModel):
    path: str
    description: str | None = None


class _Auth(BaseModel):
    path: str


class _Store(BaseModel):
    index: dict[str, Any] | None = None


class _File(BaseModel):
    graphs: dict[str, str | _Graph]
    env: str | dict[str, str | int | float] | None = None
    dependencies: list[str] = []
    auth: _Auth | None = None
    store: _Store | None = None


@dataclass(frozen=True, eq=False)
class Project:
    path: Path
    file: _File
    unsupported_keys: list[str]

    def target(self, graph_name: str) -> str:
        graph = self.file.graphs[graph_name]
        return graph if isinstance(graph, str) else graph.path

    def description(self, graph_name: str) -> str | None:
        return getattr(self.file.graphs.get(graph_name), "description", None)

    def resolve(self, target: str) -> Any:
        """Import the object that `./file.py:name` or `package.module:name` names."""
        place, _, name = target.rpartition(":")
        if not place:
            raise Invalid(f"{self.path}: write {target!r} as ./file.py:name or package.module:name.")
        with _importing:
            roots = activate(self)
            try:
                if place.endswith(".py") or "/" in place:
                    return attrgetter(name)(_import_file((self.path.parent / place).resolve(), roots))
                return attrgetter(name)(importlib.import_module(place))
            except Exception as error:
                raise Invalid(f"{self.path}: {target} cannot be loaded: {error!r}{_hint(error)}") from error


def current() -> Project | None:
    """The project in `THREADFOLD_PROJECT` or in the working folder. Reading it runs none of its code."""
    return _read(options.PROJECT, os.getcwd())


def graph_names() -> list[str]:
    project = current()
    return list(project.file.graphs) if project else []


@cache
def _read(setting: str, working_folder: str) -> Project | None:
    path = (working_folder / Path(setting).expanduser()).resolve()
    if path.is_dir():
        path /= "langgraph.json"
    if not setting and not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        file = _File.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"{path}: {'.'.join(map(str, first['loc'][:2]))}: {first['msg']}.") from None
    except (OSError, ValueError) as error:
        raise Invalid(f"{path} cannot be read: {error}") from None
    return Project(path, file, [key for key in _keys_in(content) if key not in _IMPLEMENTED + _IRRELEVANT])


def _keys_in(content: dict[str, Any]) -> list[str]:
    """The keys that ask for something. One that is null, false or empty does not."""
    keys = []
    for key, value in content.items():
        if key in _SECTIONS and isinstance(value, dict):
            keys += [f"{key}.{inner}" for inner in value if value[inner]]
        elif value:
            keys.append(key)
    return keys


@cache
def activate(project: Project) -> list[Path]:
    """Check the project's keys, and apply its `env` and `dependencies`. Gives the folders to import from."""
    refused = [key for key in project.unsupported_keys if any(fnmatchcase(key, each) for each in _REFUSED)]
    if refused:
        raise Invalid(
            f"{project.path} asks for {', '.join(refused)}, which Threadfold does not implement. "
            "Remove that from the file to run without it."
        )
    for key in project.unsupported_keys:
        instead = " Set THREADFOLD_CORS_ORIGINS." if key == "http.cors" else ""
        logger.warning("%s: Threadfold does not use %s.%s", project.path, key, instead)
    _apply_env(project)
    folders = [(project.path.parent / each).resolve() for each in [".", *project.file.dependencies]]
    roots = [root for folder in folders for root in (folder, folder / "src") if root.is_dir()]
    # They go last, so that a project's `config.py` cannot hide our own package from a new server process.
    sys.path += [root for root in dict.fromkeys(map(str, roots)) if root not in sys.path]
    return roots


def _apply_env(project: Project) -> None:
    env = project.file.env or {}
    values = dotenv_values(project.path.parent / env, encoding="utf-8-sig") if isinstance(env, str) else env
    for name, value in values.items():
        if value is None:
            continue
        if (name == "DATABASE_URL" or name.startswith("THREADFOLD_")) and os.environ.get(name) != value:
            logger.warning("Only the project's code reads %s from its env. Threadfold reads the shell.", name)
        _shell_values.setdefault(name, os.environ.get(name))
        os.environ[name] = str(value)


def restore_environment() -> None:
    """Call it before starting server processes, or they would take the project's `DATABASE_URL` for ours."""
    for name, value in _shell_values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _import_file(path: Path, roots: list[Path]) -> ModuleType:
    """Import a file under the name that the project's other modules use for it, so that it runs only once."""
    above = [root for root in roots if path.is_relative_to(root) and not (root / "__init__.py").exists()]
    root = max(above, key=lambda each: len(each.parts), default=path.parent)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    spec = None
    with suppress(ModuleNotFoundError, ValueError):
        spec = importlib.util.find_spec(name)
    if spec and spec.origin and Path(spec.origin).resolve() == path:
        return importlib.import_module(name)
    # Another module has that name. Checkpoints name classes by module, so this name must be stable too.
    name = "project_" + re.sub(r"\W", "_", os.path.relpath(path.with_suffix(""), roots[0]))
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ValueError("Threadfold hosts only Python graphs.")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _hint(error: Exception) -> str:
    package = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
    if package in _OUR_PACKAGES:
        return f" Threadfold has a package named {package} too. Rename the project's module."
    return ""
