"""Running one turn of an agent."""

import asyncio
import logging
import threading
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any

from langchain_core.messages import AIMessageChunk
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.pregel import Pregel

from chat.agents.clarification import OFFERED_KEY
from chat.agents.registry import graph_for
from chat.engine import inputs, lease, lifecycle, restart
from chat.engine.breakpoints import is_at_breakpoint
from chat.engine.drafts import Drafts
from chat.engine.failures import failed_node, reason
from chat.engine.progress import ToolWatch
from chat.engine.saver import bind
from chat.engine.stateless import allow_stateless_subgraphs
from chat.models import Run
from threadfold.errors import NotFound, Unavailable
from workflows import logs
from workflows.conf import options
from workflows.db import connections
from workflows.flags import Flag, is_on
from workflows.limits import storable

logger = logging.getLogger("threadfold")
_RELAY_SECONDS = 0.05
_CANCEL_SECONDS = 0.25


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Graphs run async so that a cancel stops a model mid-answer, and on one loop, which its client needs."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(64, "threadfold-node"))
    threading.Thread(target=loop.run_forever, name="threadfold-agents", daemon=True).start()
    return loop


_loop()  # at import, so that two first runs cannot make two
allow_stateless_subgraphs()


def execute(run_id: uuid.UUID | str) -> None:
    """Run a queued turn to its end. Calling it twice is harmless: only one call claims the run."""
    # If the workflow is gone there is nothing to do. If the database is, the janitor restarts the run.
    with suppress(NotFound, Unavailable):
        if run := lease.claim(run_id):
            logs.start_context(run=run.pk, workflow=run.workflow_id)
            status, error, paused = Run.Status.SUCCEEDED, "", False
            try:
                paused = _supervise(run)
            except Unavailable:
                raise
            except BaseException as failure:  # also `CancelledError`; then the run has ended already
                status, error = Run.Status.FAILED, reason(failure)
                logger.warning("The run stopped with %s.", type(failure).__name__)
                _store_failed_node(run)
            connections.with_db_connection(lifecycle.end)(run, status, error, paused=paused)


@connections.with_db_connection
def _store_failed_node(run: Run) -> None:
    with connections.write_transaction():
        lease.held(run).update(failed_node=storable(run.failed_node))


def _supervise(run: Run) -> bool:
    """Start the graph, then keep its lease, relay its tokens and watch for a cancel, outside its loop."""
    offered = connections.with_db_connection(is_on)(Flag.CLARIFICATION, run.workflow.owner_id)
    drafts = Drafts(run)
    graph = bind(graph_for(run.workflow.agent), run, passing=inputs.passes_inner_breakpoints(run))
    task: Future[bool] = asyncio.run_coroutine_threadsafe(_stream(graph, run, offered, drafts), _loop())
    checked = beaten = time.monotonic()
    while True:
        done = bool(wait([task], _RELAY_SECONDS).done)
        with suppress(Unavailable):
            if not done and (now := time.monotonic()) > checked + _CANCEL_SECONDS:
                beat = now > beaten + options.RUN_LEASE_SECONDS / 5
                checked, beaten = now, now if beat else beaten
                done = not (lease.renew(run) if beat else lease.is_held(run)) and task.cancel()
            drafts.relay()
            drafts.save(last_time=done)
        if done:
            return task.result()


async def _stream(graph: Pregel, run: Run, offered: bool, drafts: Drafts) -> bool:
    """Gives whether the graph paused."""
    config: Any = {
        "configurable": {
            "thread_id": run.workflow.thread_id,
            "checkpoint_id": run.head_ts,
            OFFERED_KEY: offered,
        },
        "callbacks": [ToolWatch(run)],
    }
    if not inputs.passes_breakpoint(run) and await is_at_breakpoint(graph, run):
        return True
    paused = False
    events: Any = graph.astream(
        restart.input_for(run),
        config,
        stream_mode=["messages", "updates"],
        subgraphs=True,
        durability="sync",
        context=inputs.graph_context(run),
    )
    try:
        async for namespace, mode, data in events:
            if mode == "updates":
                paused = paused or (not namespace and INTERRUPT in data)
                drafts.drop_ended()
            elif isinstance(data[0], AIMessageChunk):
                drafts.add(data[0])
    except Exception as failure:
        # Here, because a `TimeoutError` loses its notes on the way to another thread.
        run.failed_node = failed_node(failure)
        raise
    drafts.drop_all()
    return paused
