"""gunicorn's threaded worker, changed so that no client can hold up another.

It overrides internals of gunicorn 27, which is why that major version is pinned.
"""

import contextlib
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from selectors import EVENT_READ
from typing import Any

from gunicorn import util
from gunicorn.http import errors
from gunicorn.workers.gthread import TConn, ThreadWorker

from . import problems
from .lanes import QUEUED_SECONDS, STEP_ASIDE
from .settings import Settings

_ACCEPTS_PER_LOOP = 16
_SWEEP_SECONDS, _MOMENT_SECONDS = 0.25, 0.02
_CROWDED_REQUEST_SECONDS = 2
# A client sees an early refusal only if it can finish sending.
_DRAIN_SECONDS, _DRAIN_BYTES = 5, 128 << 20
_STATUS_BY_ERROR = {errors.LimitRequestLine: 414, errors.LimitRequestHeaders: 431}


class _Connection(TConn):
    """Steps aside before it waits for its client."""

    step_aside: Callable[[], None]

    def init(self) -> None:
        if self.initialized:
            return
        if self.cfg.is_ssl:
            self.step_aside()  # For the handshake.
        super().init()
        reader: Any = self.parser.unreader  # pyright: ignore
        receive, arrivals = reader.chunk, select.poll()
        arrivals.register(self.sock, select.POLLIN)

        def chunk(size_hint: int | None = None) -> bytes:
            if not arrivals.poll(0):
                self.step_aside()
            return receive(size_hint)

        reader.chunk = chunk


class Worker(ThreadWorker):
    """Has a thread for every connection that is sending, and none for one that is silent.

    Requests start one at a time, in order: hundreds of threads that all want the interpreter
    spend it on waking each other. The next starts when one ends, waits, or has had its moment.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings: Settings = self.app.settings  # pyright: ignore[reportAttributeAccessIssue]
        self.max_keepalived = self.worker_connections
        # Connection -> when its request began, and how long it may take.
        self._active: dict[TConn, tuple[float, float]] = {}
        self._next_sweep = 0.0
        self._starting: tuple[TConn, float] | None = None
        self._current = threading.local()

    def load_wsgi(self) -> None:
        super().load_wsgi()
        application: Any = self.wsgi
        self._triage = application.extensions["acsrisk.triage"]

        def with_admission(environ: dict[str, Any], start_response: Any) -> Any:
            conn = self._current.conn
            environ[STEP_ASIDE], environ[QUEUED_SECONDS] = conn.step_aside, conn.queued_seconds
            return application(environ, start_response)

        self.wsgi = with_admission  # pyright: ignore[reportAttributeAccessIssue]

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
            conn: Any = _Connection(self.cfg, client, address, listener.getsockname())
            conn.step_aside = partial(self._step_aside, id(conn))
            self._park(conn)

    def _park(self, conn: TConn) -> None:
        conn.set_timeout()
        self.pending_conns.append(conn)
        readable = partial(self.on_pending_socket_readable, conn)
        self.poller.register(conn.sock, EVENT_READ, readable)  # pyright: ignore

    def enqueue_req(self, conn: TConn) -> None:
        self._triage.add(conn, time.monotonic())

    def _start_next(self) -> None:
        now, starting = time.monotonic(), self._starting
        for conn, reusable in self._triage.shed(now):
            if reusable and self.alive:
                self._park(conn)
            else:
                self.nr_conns -= 1
                conn.close()
        may_start = starting is None or now - starting[1] > _MOMENT_SECONDS
        if may_start and (chosen := self._triage.next(now)):
            conn, conn.queued_seconds = chosen
            self._starting, self._active[conn] = (conn, now), (now, self._settings.header_seconds)
            super().enqueue_req(conn)

    def _step_aside(self, connection: int) -> None:
        if (starting := self._starting) and id(starting[0]) == connection:
            self._starting = None
            if self._triage:
                self.method_queue.defer(lambda: None)

    def handle(self, conn: Any) -> Any:
        self._current.conn = conn
        keep_open = super().handle(conn)
        conn.step_aside()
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
        longest = _MOMENT_SECONDS if self._triage else _SWEEP_SECONDS
        super().wait_for_and_dispatch_events(min(timeout or 0, longest))
        self._start_next()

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
        with contextlib.suppress(OSError):
            util.write_nonblock(client, problems.raw_response(problem))
