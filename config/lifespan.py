"""Shuts a server process down gracefully."""

import signal
import threading
from typing import Any

from chat.engine.shutdown import Shutdown


class Lifespan:
    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            await self.application(scope, receive, send)
            return
        if threading.current_thread() is not threading.main_thread():  # it gets no signals
            return
        await receive()
        # Uvicorn announces a shutdown only after all connections have closed, which an event stream never
        # does by itself. So we handle the signals, and then send Uvicorn a SIGINT, for which it exits with 0.
        stop_server: Any = signal.getsignal(signal.SIGINT)
        shutdown = Shutdown(on_start=lambda: stop_server(signal.SIGINT, None))
        await send({"type": "lifespan.startup.complete"})
        await receive()
        shutdown.start()
        await shutdown.wait()
        await send({"type": "lifespan.shutdown.complete"})
