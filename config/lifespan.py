"""Gives a server process its orderly stop."""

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
        # The server tells of a stop only once its connections have closed, and an event stream never
        # does by itself. So we take the signals, and pass on a Ctrl-C, after which it exits with 0.
        stop_server: Any = signal.getsignal(signal.SIGINT)
        shutdown = Shutdown(on_start=lambda: stop_server(signal.SIGINT, None))
        await send({"type": "lifespan.startup.complete"})
        await receive()
        shutdown.start()
        await shutdown.wait()
        await send({"type": "lifespan.shutdown.complete"})
