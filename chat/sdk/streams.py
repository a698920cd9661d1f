"""The responses that last as long as a run. They wait on the server's event loop, and hold no thread."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing, suppress
from urllib.parse import quote

from django.http import StreamingHttpResponse

from chat.engine import events, lifecycle
from chat.engine.events import START, Event, Position
from chat.engine.payloads import to_json
from chat.models import Run
from chat.sdk.base import Call, Object
from chat.sdk.snapshots import states_of
from threadfold.errors import Invalid, ThreadfoldError, Unavailable
from workflows.db.connections import with_db_connection

_HEARTBEAT_SECONDS = 2


def address(run: Run) -> str:
    """The SDKs add this to the URL that they were given."""
    return f"/threads/{quote(run.workflow.thread_id, safe='')}/runs/{run.pk}"


def of_events(
    run: Run, last_event_id: str = "", modes: Collection[str] = (), *, cancels: bool
) -> StreamingHttpResponse:
    """Server-sent events. With `modes`, it leaves out the run's other modes."""
    after = _position(last_event_id)
    names = {"error", "gap", *(mode.removesuffix("-tuple") for mode in modes)}

    async def content() -> AsyncIterator[bytes]:
        try:
            async with aclosing(_follow(run, after, cancels)) as followed:
                async for event in followed:
                    if event is None:
                        yield b": heartbeat\n\n"
                    elif not modes or event.name == "metadata" or re.split("[|/]", event.name)[0] in names:
                        yield b"event: %s\ndata: %s\nid: %d-%d\n\n" % (
                            event.name.encode(),
                            event.data,
                            *event.position,
                        )
            failure = _failure(await asyncio.to_thread(_ended, run))
        except Unavailable:
            return  # the client finds the run unfinished, and joins it again
        except ThreadfoldError as error:
            failure = {"error": type(error).__name__, "message": str(error)}
        if failure:
            yield b"event: error\ndata: %s\n\n" % to_json(failure)

    return _response(content(), "text/event-stream", run, "stream")


def of_result(call: Call, run: Run, *, cancels: bool) -> StreamingHttpResponse:
    """The run's final values as JSON, after line breaks that keep the connection open."""

    async def content() -> AsyncIterator[bytes]:
        try:
            async with aclosing(_follow(run, START, cancels)) as followed:
                async for event in followed:
                    if event is None:
                        yield b"\n"
            yield await asyncio.to_thread(_result, call, run)
        except ThreadfoldError as error:
            yield to_json({"__error__": {"error": type(error).__name__, "message": str(error)}})

    return _response(content(), "application/json", run, "join")


def _response(content: AsyncIterator[bytes], kind: str, run: Run, rejoin: str) -> StreamingHttpResponse:
    places = {"Content-Location": address(run), "Location": f"{address(run)}/{rejoin}"}
    return StreamingHttpResponse(
        content, kind, headers={**places, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    )


async def _follow(run: Run, after: Position, cancels: bool) -> AsyncGenerator[Event | None, None]:
    try:
        yield Event(after, "metadata", to_json({"run_id": run.pk, "attempt": run.restarts + 1}))
        async with aclosing(events.follow(run.pk, after, idle_seconds=_HEARTBEAT_SECONDS)) as followed:
            async for event in followed:
                yield event
                if event is None and lifecycle.stop_waiting.is_set():
                    return
    except (asyncio.CancelledError, GeneratorExit):
        if cancels and not lifecycle.stop_waiting.is_set():
            asyncio.get_running_loop().run_in_executor(None, _cancel, run)
        raise


def _cancel(run: Run) -> None:
    with suppress(ThreadfoldError):
        with_db_connection(lifecycle.cancel)(run)


@with_db_connection
def _ended(run: Run) -> Run:
    """A stream also ends when this server stops, or when its client has fallen too far behind."""
    run = lifecycle.get(run.workflow, run.pk)
    if run.active:
        raise Unavailable(f"The run goes on, but this request cannot wait for it. Join {address(run)}.")
    return run


def _failure(run: Run) -> Object | None:
    return (
        {"error": run.error_type or "Error", "message": run.error}
        if run.status == Run.Status.FAILED
        else None
    )


@with_db_connection
def _result(call: Call, run: Run) -> bytes:
    run = _ended(run)
    if failure := _failure(run):
        return to_json({"__error__": failure})
    if not run.head_ts:
        return b"{}"
    run.workflow.reload()
    with states_of(call, run.workflow) as states:
        state = states.at()
        if state.config["configurable"].get("checkpoint_id") != run.head_ts:  # a later run has gone on
            state = states.at(run.head_ts)
    if run.paused and state.interrupts:
        return to_json(
            {**(state.values if isinstance(state.values, dict) else {}), "__interrupt__": state.interrupts}
        )
    return to_json(state.values)


def _position(last_event_id: str) -> Position:
    if last_event_id in ("", "-1", "-", "0"):
        return START
    if match := re.fullmatch("([0-9]{1,15})-([0-9]{1,15})", last_event_id):
        return int(match[1]), int(match[2])
    raise Invalid("Last-Event-ID must be the id of one of this run's events, or -1 for all of them.")
