"""Which connections a worker takes, and when it cuts one off. It knows nothing of HTTP."""

import asyncio
import logging
import resource
import socket
import ssl
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from ..settings import Settings
from .siblings import Siblings

logger = logging.getLogger("acsrisk")

# For the store, the metrics' files, libraries and the event loop itself.
RESERVED_DESCRIPTORS = 64
_CROWDED_IDLE_SECONDS = 0.25
_CROWDED_REQUEST_SECONDS = 2
# A client may already be sending on a connection that looks idle.
_DRAINING_IDLE_SECONDS = 1
_ACCEPTS_AT_ONCE = 16
_DEFERENCE_SECONDS = 0.005


class Timed(Protocol):
    idle: bool
    since: float
    allowed: float

    @property
    def awaits_us(self) -> bool: ...

    def abort(self) -> None: ...


class Intake:
    def __init__(
        self,
        listeners: list[socket.socket],
        new_connection: Callable[[], Any],
        tls: ssl.SSLContext | None,
        settings: Settings,
        siblings: Siblings,
    ) -> None:
        self._listeners, self._new_connection, self._tls = listeners, new_connection, tls
        self._siblings, self._loop = siblings, asyncio.get_running_loop()
        self._handshake_seconds = settings.header_seconds if tls else None
        self._most = _most_connections(settings.max_connections)
        # Each with the task that sets it up, which for TLS lasts through the handshake.
        self._connections: dict[Timed, asyncio.Task] = {}
        self._is_accepting = self._is_closed = False

    def __len__(self) -> int:
        return len(self._connections)

    def _is_full(self) -> bool:
        return len(self) >= self._most

    def open(self) -> None:
        if not (self._is_accepting or self._is_closed):
            for listener in self._listeners:
                listener.setblocking(False)
                self._loop.add_reader(listener.fileno(), self._accept, listener)
            self._is_accepting = True
        self._report()

    def _pause(self) -> None:
        if self._is_accepting:
            for listener in self._listeners:
                self._loop.remove_reader(listener.fileno())
        self._is_accepting = False

    def close(self) -> None:
        """The port refuses new clients once every process has done this."""
        if self._is_accepting:
            for listener in self._listeners:
                self._accept(listener, deferred=True)  # Those already in the queue would be reset.
        self._pause()
        self._is_closed = True
        for listener in self._listeners:
            listener.close()
        self._report()

    def _report(self) -> None:
        has_room = not (self._is_closed or self._is_full())
        self._siblings.report_connections(len(self) if has_room else None)

    def _accept_after_all(self, listener: socket.socket) -> None:
        if not self._is_closed:
            self.open()
            self._accept(listener, deferred=True)

    def _accept(self, listener: socket.socket, deferred: bool = False) -> None:
        # Room is made only for a client that is known to be waiting.
        if self._is_full() and (deferred or not self._make_room()):
            return self._pause()
        for _ in range(_ACCEPTS_AT_ONCE):
            # A client's pool opens all its connections at once and keeps them, so whichever worker
            # woke first would do all the work.
            if not deferred and len(self) > self._siblings.fewest_connections() + 1:
                self._loop.call_later(_DEFERENCE_SECONDS, self._accept_after_all, listener)
                return self._pause()
            try:
                client, _ = listener.accept()
            except BlockingIOError, ConnectionAbortedError:
                return
            except OSError:  # Out of descriptors, until the next sweep.
                return self._pause()
            self._start(client)
            if self._is_full():
                return

    def _start(self, client: socket.socket) -> None:
        connection = self._new_connection()
        opening = self._loop.connect_accepted_socket(
            lambda: connection, client, ssl=self._tls, ssl_handshake_timeout=self._handshake_seconds
        )
        task = self._connections[connection] = asyncio.create_task(opening)
        task.add_done_callback(partial(self._opened, connection, client))
        self._report()

    def _opened(self, connection: Timed, client: socket.socket, task: asyncio.Task) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ssl.SSLError):
            logger.warning("Refused a TLS handshake (%s)", error.reason)
        if error or task.cancelled():
            client.close()
            self.forget(connection)

    def forget(self, connection: Timed) -> None:
        self._connections.pop(connection, None)
        self._report()

    def _make_room(self) -> bool:
        """For a newcomer, who may be a probe, the longest-idle connection goes."""
        idle = (connection for connection in self._connections if connection.idle)
        oldest = min(idle, key=lambda connection: connection.since, default=None)
        if oldest is None or time.monotonic() - oldest.since < _CROWDED_IDLE_SECONDS:
            return False
        self._cut_off(oldest)
        return True

    def _cut_off(self, connection: Timed) -> None:
        self._connections.pop(connection).cancel()
        connection.abort()

    def cut_off_all(self) -> None:
        for connection in list(self._connections):
            self._cut_off(connection)

    def enforce_deadlines(self) -> None:
        now, is_crowded = time.monotonic(), self._is_full()
        for connection in list(self._connections):
            allowed = connection.allowed
            if connection.idle and self._is_closed:
                allowed = _DRAINING_IDLE_SECONDS
            elif is_crowded and not (connection.idle or connection.awaits_us):
                allowed = min(allowed, _CROWDED_REQUEST_SECONDS)
            if now - connection.since > allowed:
                self._cut_off(connection)


def _most_connections(wanted: int) -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY or limit >= wanted + RESERVED_DESCRIPTORS:
        return wanted
    most = max(1, limit - RESERVED_DESCRIPTORS)
    logger.warning("With a limit of %d open files, this worker takes %d connections.", limit, most)
    return most
