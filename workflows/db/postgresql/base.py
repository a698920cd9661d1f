"""Django's PostgreSQL backend, made to notice a server that hangs and connections that have gone stale."""

import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base

_SILENT_SECONDS = 2
_READ_ONLY_SECONDS = 1  # how long a read-only connection is used before a new one is tried
_JUST_USED_SECONDS = 0.5


class Connection(psycopg.Connection):
    """psycopg waits for an answer forever. This waits for as long as the server shows that it is alive."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._opened = self._last_heard = time.monotonic()
        self._being_checked = False

    def was_just_used(self) -> bool:
        return time.monotonic() < self._last_heard + _JUST_USED_SECONDS

    def is_fresh(self) -> bool:
        """Whether it still answers, and is not left over from a time when the server was read-only."""
        self._being_checked = True
        try:
            self.execute("", prepare=False)
        except psycopg.OperationalError:
            return False
        finally:
            self._being_checked = False
        modes = map(self.info.parameter_status, ("in_hot_standby", "default_transaction_read_only"))
        return "on" not in modes or time.monotonic() < self._opened + _READ_ONLY_SECONDS

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._watch(gen), *args, **kwargs)

    def _watch(self, operation: Any) -> Any:
        """psycopg resumes an operation ten times a second, and tells it whether the socket is ready."""
        ready, last_heard = None, time.monotonic()
        while True:
            try:
                ready = yield operation.send(ready)
            except StopIteration as end:
                self._last_heard = time.monotonic()
                return end.value
            if not ready and time.monotonic() < last_heard + _SILENT_SECONDS:
                continue
            if not ready and (self._being_checked or self._server_hangs()):
                self.pgconn.finish()
                raise psycopg.errors.ConnectionTimeout("The server does not answer.")
            last_heard = time.monotonic()

    def _server_hangs(self) -> bool:
        """A server that is only busy with a slow query still accepts or refuses a new connection."""
        try:
            psycopg.connect(self.info.dsn, password=self.info.password).close()
        except psycopg.OperationalError as error:
            return isinstance(error, psycopg.errors.ConnectionTimeout)
        return False


class DatabaseWrapper(base.DatabaseWrapper):
    caller_retries = False  # set by `connections.borrowed_connection`

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """What has cut one idle connection has usually cut them all, so all of them are replaced.

        `CONN_HEALTH_CHECKS` tries them one by one, with pauses that soon use up the pool's timeout.
        The check is a round trip, so a saver in the middle of a run does without it.
        """
        connection = super().get_new_connection(conn_params)
        if not isinstance(connection, Connection) or (self.caller_retries and connection.was_just_used()):
            return connection
        if not connection.is_fresh():
            self.pool.drain()
            self.pool.putconn(connection)
            return super().get_new_connection(conn_params)
        return connection
