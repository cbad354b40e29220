"""gunicorn's threaded worker, changed so that no client can hold up another.

It overrides internals of gunicorn 27, which is why that major version is pinned.
"""

import contextlib
import os
import socket
import ssl
import time
from concurrent.futures import Future
from functools import partial
from selectors import EVENT_READ
from typing import Any

import orjson
from gunicorn import util
from gunicorn.http import errors
from gunicorn.workers.gthread import TConn, ThreadWorker

from . import problems
from .settings import Settings

_ACCEPTS_PER_LOOP = 16
_SWEEP_SECONDS = 0.25
_CROWDED_REQUEST_SECONDS = 2
# A client sees an early refusal only if it can finish sending.
_DRAIN_SECONDS, _DRAIN_BYTES = 5, 128 << 20
_STATUS_BY_ERROR = {errors.LimitRequestLine: 414, errors.LimitRequestHeaders: 431}


class Worker(ThreadWorker):
    """Has a thread for every connection that is sending, and none for one that is silent."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings: Settings = self.app.settings  # pyright: ignore[reportAttributeAccessIssue]
        self.max_keepalived = self.worker_connections
        # Connection -> when its request began, and how long it may take.
        self._active: dict[TConn, tuple[float, float]] = {}
        self._next_sweep = 0.0

    @classmethod
    def check_config(cls, cfg: Any, log: Any) -> None:
        """The base class warns of as many threads as connections, which is the design here."""

    def accept(self, listener: Any) -> None:
        for _ in range(_ACCEPTS_PER_LOOP):
            if self.nr_conns >= self.worker_connections:
                return
            try:
                client, address = listener.accept()
            except OSError:
                return
            self.nr_conns += 1
            conn: Any = TConn(self.cfg, client, address, listener.getsockname())
            conn.set_timeout()
            self.pending_conns.append(conn)
            readable = partial(self.on_pending_socket_readable, conn)
            self.poller.register(client, EVENT_READ, readable)  # pyright: ignore

    def enqueue_req(self, conn: TConn) -> None:
        self._active[conn] = (time.monotonic(), self._settings.header_seconds)
        super().enqueue_req(conn)

    def handle(self, conn: TConn) -> Any:
        keep_open = super().handle(conn)
        if not keep_open:
            # Here, not on the main loop: closing waits for the client.
            with contextlib.suppress(OSError):
                conn.close(graceful=True)
        return keep_open

    def handle_request(self, req: Any, conn: Any) -> bool:
        self._active[conn] = (self._active[conn][0], self._settings.request_seconds)
        keep_open = super().handle_request(req, conn)
        drained = conn.parser.finish_body(time.monotonic() + _DRAIN_SECONDS, _DRAIN_BYTES)
        return keep_open and drained

    def finish_request(self, conn: TConn, fs: Future) -> None:
        self._active.pop(conn, None)
        if not fs.cancelled() and not fs.exception() and not fs.result():
            self.nr_conns -= 1
        else:
            super().finish_request(conn, fs)

    def murder_pending(self) -> None:
        """Runs on every turn of the main loop."""
        now = time.monotonic()
        crowded = self.nr_conns >= self.worker_connections
        if crowded:
            # Room for a newcomer, who may be a probe: the longest-idle connection goes.
            for idle in (self.pending_conns, self.keepalived_conns):
                if idle and now - (idle[0].timeout - self.cfg.keepalive) > _SWEEP_SECONDS:
                    idle[0].timeout = now
                    self.method_queue.defer(lambda: None)
                    break
        if not self.alive:
            for conn in self.pending_conns:
                conn.timeout = min(conn.timeout or now, now + 1)
        super().murder_pending()
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            self._cut_off_stalled(now, crowded)

    def _cut_off_stalled(self, now: float, crowded: bool) -> None:
        for conn, (began, allowed) in list(self._active.items()):
            if now - began > (min(allowed, _CROWDED_REQUEST_SECONDS) if crowded else allowed):
                with contextlib.suppress(OSError):
                    # Wakes its thread. The base class's method leaves TLS state to that thread.
                    socket.socket.shutdown(conn.sock, socket.SHUT_RDWR)

    def wait_for_and_dispatch_events(self, timeout: float | None) -> None:
        super().wait_for_and_dispatch_events(min(timeout or 0, _SWEEP_SECONDS))

    def handle_error(self, req: Any, client: Any, addr: Any, exc: BaseException) -> None:
        """As a problem document, and without quoting the request in the log."""
        kind = type(exc).__name__
        if isinstance(exc, errors.ParseException | ssl.SSLError):
            self.log.warning("Refused a malformed request (%s)", kind)
            status = _STATUS_BY_ERROR.get(type(exc), 400)
            problem = problems.Problem(status, "MALFORMED_REQUEST", f"Not valid HTTP ({kind}).")
        else:
            self.log.exception("Request failed")
            problem = problems.Problem(500, "INTERNAL_ERROR", "No risk was computed.")
        body = orjson.dumps(problem.document(os.urandom(12).hex()))
        head = (
            f"HTTP/1.1 {problem.status} {problem.title}\r\nConnection: close\r\n"
            f"Content-Type: {problems.MEDIA_TYPE}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        with contextlib.suppress(OSError):
            util.write_nonblock(client, head.encode() + body)
