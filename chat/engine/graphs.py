"""Every graph that the server hosts, by name: the project's, `THREADFOLD_AGENTS` and the built-in agents."""

import asyncio
import copy
import dataclasses
import inspect
import pkgutil
import threading
import typing
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from functools import cache, partial
from typing import Any, TypeVar

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, ensure_embeddings
from langgraph_sdk.runtime import AccessContext, _ExecutionRuntime, _ReadRuntime
from pydantic import BaseModel

from chat.agents import registry
from chat.agents.registry import AgentUnavailable
from chat.engine import auth, project
from chat.engine.store import OwnerStore
from threadfold.errors import Invalid
from workflows import conf

T = TypeVar("T")

# All of a project's async code runs on this one loop, because its clients work only on the loop that
# first used them.
event_loop = asyncio.new_event_loop()
event_loop.set_default_executor(ThreadPoolExecutor(64, "threadfold-node"))
threading.Thread(target=event_loop.run_forever, name="threadfold-agents", daemon=True).start()

_open_until_exit = AsyncExitStack()  # the context managers of factories that run only once


def run_on_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(coroutine, event_loop).result()


def names() -> list[str]:
    return list(dict.fromkeys([*project.graph_names(), *conf.agent_names()]))


def is_built_in(name: str) -> bool:
    return name not in project.graph_names() and name not in conf.own_agents()


def load_all() -> None:
    """Import everything that the server hosts, so that a mistake stops the start and not a later run."""
    if current := project.current():
        project.activate(current)
        _store_index(current)
        auth.project_auth()
    for name in names():
        check(name)


def check(name: str) -> None:
    """Raise `AgentUnavailable` unless the server has this graph. A per-run factory is not called."""
    _source(name)


def is_factory(name: str) -> bool:
    """Whether the graph is made anew for each use."""
    return not isinstance(_source(name), Pregel)


def store_for(owner_id: Any) -> BaseStore:
    return OwnerStore(owner_id, _store_index(project.current()))


@asynccontextmanager
async def open_graph(
    name: str,
    owner_id: Any,
    *,
    config: dict[str, Any] | None = None,
    context: dict[str, Any] | None = None,
    user: dict[str, Any] | None = None,
    purpose: AccessContext = "threads.create_run",
) -> AsyncIterator[Pregel]:
    """A copy of the graph, with the owner's store unless it has its own. Use it on `event_loop`."""
    source = await asyncio.to_thread(_source, name)
    store = store_for(owner_id)
    async with AsyncExitStack() as stack:
        if not isinstance(source, Pregel):
            runtime = {"access_context": purpose, "store": store, "user": user and auth.User(user)}
            arguments = _factory_arguments(source, config or {}, context or {}, runtime)
            source = await _call_factory(partial(source, **arguments), stack)
        yield _with_store(source, store)


@contextmanager
def open_graph_sync(
    name: str, owner_id: Any, *, purpose: AccessContext = "threads.read", **arguments: Any
) -> Iterator[Pregel]:
    """`open_graph` for a thread. A factory may use the store, so enter this before a write transaction."""
    source = _source(name)
    if isinstance(source, Pregel):
        yield _with_store(source, store_for(owner_id))
        return
    opened: Future[Pregel] = Future()
    released = asyncio.Event()

    async def hold_open() -> None:  # one task must both enter and leave a factory's context manager
        async with open_graph(name, owner_id, purpose=purpose, **arguments) as graph:
            opened.set_result(graph)
            await released.wait()

    holder: Future[Any] = asyncio.run_coroutine_threadsafe(hold_open(), event_loop)
    wait([opened, holder], return_when=FIRST_COMPLETED)
    if error := holder.done() and holder.exception():
        raise AgentUnavailable(f"The factory of the graph {name!r} failed with {error!r}") from error
    try:
        yield opened.result()
    finally:
        event_loop.call_soon_threadsafe(released.set)
        holder.result()


def context_for(schema: Any, context: dict[str, Any]) -> Any:
    """The run's context as an instance of a graph's `context_schema`, without the keys that it lacks."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        fields = schema.model_fields
        known = {*fields, *(field.alias for field in fields.values())}
        if schema.model_config.get("extra") == "allow":
            known.update(context)
    elif isinstance(schema, type) and dataclasses.is_dataclass(schema):
        known = {field.name for field in dataclasses.fields(schema) if field.init}
    else:
        return {key: context[key] for key in context if key in getattr(schema, "__annotations__", context)}
    if given := {key: context[key] for key in context if key in known}:
        return schema(**given)
    with suppress(TypeError, ValueError):
        return schema()
    return None  # the schema has required fields, and the run brought no context


def _with_store(graph: Pregel, store: BaseStore) -> Pregel:
    graph = copy.copy(graph)
    if graph.store is None:
        graph.store = store
    return graph


def _source(name: str) -> Pregel | Callable[..., Any]:
    """The graph, or the factory that has to be called for each use of it."""
    current = project.current()
    if current and name in current.file.graphs:
        return _load(current, name, current.target(name))
    if target := conf.own_agents().get(name):
        return _load(None, name, target)
    return registry.graph_for(name)


@cache
def _load(origin: project.Project | None, name: str, target: str) -> Pregel | Callable[..., Any]:
    try:
        found = origin.resolve(target) if origin else pkgutil.resolve_name(target)
        if isinstance(found, Pregel) or not callable(found):
            return _compiled(found)
        if inspect.signature(found).parameters:
            return found
        return run_on_loop(_call_factory(found, _open_until_exit))
    except Invalid as error:
        raise AgentUnavailable(str(error)) from error
    except Exception as error:
        place = origin.path if origin else "THREADFOLD_AGENTS"
        raise AgentUnavailable(f"{place}: {name}={target} cannot be loaded: {error!r}") from error


def _factory_arguments(
    factory: Callable[..., Any], config: dict[str, Any], context: dict[str, Any], runtime: dict[str, Any]
) -> dict[str, Any]:
    """A factory takes the config, the runtime or both. An annotation or a name says which is which."""
    hints: dict[str, Any] = {}
    with suppress(NameError, TypeError):  # a type may be imported only for the type checker
        hints = typing.get_type_hints(factory)
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        if name == "runtime" or "Runtime" in str(parameter.annotation):
            if runtime["access_context"] == "threads.create_run":
                schema = next(iter(typing.get_args(hints.get(name))), None)
                arguments[name] = _ExecutionRuntime(**runtime, context=context_for(schema, context))
            else:
                arguments[name] = _ReadRuntime(**runtime)
        elif (
            name == "config" or "Config" in str(parameter.annotation) or parameter.default is parameter.empty
        ):
            arguments[name] = {"configurable": {}, **config}
    return arguments


async def _call_factory(factory: Callable[[], Any], stack: AsyncExitStack) -> Pregel:
    made = await asyncio.to_thread(factory)
    if inspect.isawaitable(made):
        made = await made
    if isinstance(made, AbstractAsyncContextManager):
        made = await stack.enter_async_context(made)
    elif isinstance(made, AbstractContextManager):
        made = stack.enter_context(made)
    return _compiled(made)


def _compiled(graph: Any) -> Pregel:
    if isinstance(graph, StateGraph):
        return graph.compile()
    if not isinstance(graph, Pregel):
        raise TypeError(f"A {type(graph).__name__} is not a LangGraph graph.")
    return graph


@cache
def _store_index(origin: project.Project | None) -> Any:
    """The project's `store.index`, with its embedding model loaded."""
    index = origin and origin.file.store and origin.file.store.index
    if not origin or not index:
        return None
    embed = index.get("embed")
    if isinstance(embed, str) and ".py:" in embed:
        embed = origin.resolve(embed)
    try:
        return {**index, "embed": ensure_embeddings(embed)}
    except Exception as error:
        raise Invalid(f"{origin.path}: store.index.embed cannot be loaded: {error}") from error
