"""A gunicorn worker on an event loop, where no client can hold up another."""

import asyncio
import logging
import os
import socket
import ssl
import time
from functools import partial
from typing import cast

import uvloop
from gunicorn.workers import base

from ..app import Service
from .connection import Connection
from .queues import Lanes
from .siblings import Siblings
from .tls import tls_context

logger = logging.getLogger("acsrisk")

_SWEEP_SECONDS = 0.1
_CROWDED_IDLE_SECONDS, _CROWDED_REQUEST_SECONDS = 0.25, 2
# A client may already be sending on a connection that looks idle.
_DRAINING_IDLE_SECONDS = 1
_ACCEPTS_AT_ONCE, _DEFERENCE_SECONDS = 16, 0.005


class Worker(base.Worker):
    def run(self) -> None:
        uvloop.run(self._serve())

    async def _serve(self) -> None:
        self._service = cast(Service, self.wsgi)
        self._settings, self._loop = self._service.settings, asyncio.get_running_loop()
        self._siblings: Siblings = self.app.siblings  # pyright: ignore
        self._lanes, self._tls = Lanes(self._service, self._siblings), tls_context(self._settings)
        # Each with the task that sets it up, which for TLS lasts through the handshake.
        self._connections: dict[Connection, asyncio.Task] = {}
        self._accepting = False
        self._loop.set_exception_handler(_log_without_values)
        await self._stand_by()
        while self._is_wanted():
            self._siblings.report_signature(self._service.registry.signature())
            self._set_accepting(True)
            await self._sweep()
        self._siblings.report_signature(None)
        self._set_accepting(False)
        for connection in self._connections:
            connection.draining = True
        deadline = time.monotonic() + self._settings.drain_seconds
        while self._connections and time.monotonic() < deadline:
            await self._sweep()

    def _is_wanted(self) -> bool:
        return self.alive and self.ppid == os.getppid()

    async def _stand_by(self) -> None:
        """Started during an outage of the store, a worker leaves the traffic to the others."""
        registry, gauge = self._service.registry, self._service.metrics.standing_by
        if self._siblings.would_agree(registry.signature()):
            return
        logger.warning("This worker cannot serve what the others do, and stands by until it can.")
        with gauge.track_inprogress():
            while self._is_wanted() and not self._siblings.would_agree(registry.signature()):
                await self._sweep()

    def _set_accepting(self, accepting: bool) -> None:
        for listener in self.sockets if accepting != self._accepting else ():
            if accepting:
                listener.setblocking(False)
                self._loop.add_reader(listener.fileno(), self._accept, listener)
            else:
                self._loop.remove_reader(listener.fileno())
        self._accepting = accepting
        self._report_connections()

    def _report_connections(self) -> None:
        has_room = self.alive and not self._is_full()
        self._siblings.report_connections(len(self._connections) if has_room else None)

    def _accept_after_all(self, listener: socket.socket) -> None:
        if self.alive:
            self._set_accepting(True)
            self._accept(listener, deferred=True)

    def _accept(self, listener: socket.socket, deferred: bool = False) -> None:
        if deferred and self._is_full():
            return  # Room is made only for a client that is known to be waiting.
        for _ in range(_ACCEPTS_AT_ONCE):
            # A client's pool opens all its connections at once and keeps them, so whichever worker
            # woke first would do all the work.
            ahead = len(self._connections) > self._siblings.fewest_connections() + 1
            if ahead and not deferred and not self._is_full():
                self._loop.call_later(_DEFERENCE_SECONDS, self._accept_after_all, listener)
                return self._set_accepting(False)
            if self._is_full() and not self._make_room():
                return self._set_accepting(False)
            try:
                client, _ = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # Out of descriptors, until the next sweep.
                return self._set_accepting(False)
            connection = Connection(self._service, self._lanes, self._forget)
            task = self._connections[connection] = asyncio.create_task(
                self._open(connection, client)
            )
            task.add_done_callback(partial(self._opened, connection, client))
            self._report_connections()
            if self._is_full():
                return

    async def _open(self, connection: Connection, client: socket.socket) -> None:
        patience = self._settings.header_seconds if self._tls else None
        await self._loop.connect_accepted_socket(
            lambda: connection, client, ssl=self._tls, ssl_handshake_timeout=patience
        )

    def _opened(self, connection: Connection, client: socket.socket, task: asyncio.Task) -> None:
        if task.cancelled() or (error := task.exception()):
            if not task.cancelled() and isinstance(error, ssl.SSLError):  # pyright: ignore
                logger.warning("Refused a TLS handshake (%s)", error.reason)
            client.close()
            self._forget(connection)

    def _forget(self, connection: Connection) -> None:
        self._connections.pop(connection, None)
        self._report_connections()

    def _is_full(self) -> bool:
        return len(self._connections) >= self._settings.max_connections

    def _make_room(self) -> bool:
        """For a newcomer, who may be a probe, the longest-idle connection goes."""
        idle = (connection for connection in self._connections if connection.idle)
        oldest = min(idle, key=lambda connection: connection.since, default=None)
        if oldest is None or time.monotonic() - oldest.since < _CROWDED_IDLE_SECONDS:
            return False
        self._cut_off(oldest)
        return True

    def _cut_off(self, connection: Connection) -> None:
        self._connections.pop(connection).cancel()
        connection.abort()

    async def _sweep(self) -> None:
        self.notify()
        self._lanes.shed()
        now, crowded = time.monotonic(), self._is_full()
        for connection in list(self._connections):
            allowed = connection.allowed
            if connection.idle and connection.draining:
                allowed = _DRAINING_IDLE_SECONDS
            elif crowded and not connection.idle:
                allowed = min(allowed, _CROWDED_REQUEST_SECONDS)
            if now - connection.since > allowed:
                self._cut_off(connection)
        await asyncio.sleep(_SWEEP_SECONDS)


def _log_without_values(_: asyncio.AbstractEventLoop, context: dict) -> None:
    """asyncio's own message shows a callback's arguments."""
    if not isinstance(error := context.get("exception"), OSError):
        logger.error("The event loop met an error", exc_info=error)
