"""gunicorn's ASGI worker, with what it lacks: deadlines, a cap on connections, and our errors.

It overrides private methods, so pyproject.toml pins gunicorn's major version.
"""

# gunicorn's type stubs leave out what is private.
# pyright: reportAttributeAccessIssue=false

import asyncio
import logging
import os
import time
from http import HTTPStatus
from typing import Any, cast

from gunicorn.asgi.protocol import ASGIProtocol
from gunicorn.workers.gasgi import ASGIWorker

from ..api.bodies import incomplete_body
from ..api.errors import malformed
from ..app import Service
from ..monitoring import logs
from .asgi import Edge
from .intake import Intake
from .queues import Lanes
from .siblings import Siblings

logger = logging.getLogger("acsrisk")

_SWEEP_SECONDS = 0.1
_MAX_HEAD_BYTES = 1 << 16
# gunicorn's own reasons can quote the request.
_REASONS = {
    414: "its path and query are too long",
    431: "its headers are too many or too long",
    501: "its transfer coding is not chunked",
}

# It notes the fast parser on whichever class asks first, but looks for it only on its own.
ASGIProtocol._check_h1c_protocol_available()


class Connection(ASGIProtocol):
    """It has been idle, receiving headers, or in a request `since`, and may be for `allowed`."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._service, self._intake = worker.service, worker.intake
        self._head_bytes, self._has_finished_sending = 0, False
        self._rest()

    def _rest(self) -> None:
        self.idle, self.since = True, time.monotonic()
        self.allowed: float = self._service.settings.keep_alive_seconds

    @property
    def awaits_us(self) -> bool:
        """Whether a whole request is in, and no answer is waiting to be read."""
        is_in = self._body_receiver is not None and self._body_receiver._complete
        return is_in and not (self._flow_control and self._flow_control.write_paused)

    def abort(self) -> None:
        if self.transport:
            cast(asyncio.Transport, self.transport).abort()

    def data_received(self, data: bytes) -> None:
        if self.idle:
            self.idle, self.since = False, time.monotonic()
            self.allowed, self._head_bytes = self._service.settings.header_seconds, 0
        super().data_received(data)
        if self._current_request is None and not self._closed:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._send_error_response(431, "")
                self._close_transport()

    def eof_received(self) -> bool:
        """Whether to stay open, to answer a client that has only finished sending."""
        self._has_finished_sending = True
        if self._body_receiver and not self._body_receiver._complete:
            self._body_receiver.signal_disconnect()
        return self._current_request is not None and not self._is_ssl

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._intake.forget(self)

    async def _serve_http_request(self, request: Any, sockname: Any, peername: Any) -> Any:
        """In the connection's own task: a second one is for work that outlives the answer."""
        if self.idle:  # It was pipelined.
            self.idle, self.since = False, time.monotonic()
        self.allowed = self._service.settings.request_seconds
        keep_alive = await self._handle_http_request(request, sockname, peername)
        self._rest()
        return keep_alive

    def _arm_keepalive_timer(self) -> None:
        """No request is waiting. The worker's sweep keeps the time, at no cost to a request."""
        if self._has_finished_sending:
            self._close_transport()

    def _is_websocket_upgrade(self, request: Any) -> bool:
        return False

    def _send_error_response(self, status: int, message: str, extra_headers: Any = ()) -> None:
        problem = malformed(status, _REASONS.get(status, "its request line or a header is wrong"))
        if self._current_request is not None and self._body_receiver is not None:
            problem = incomplete_body()
        reception = self._service.reception
        exchange = reception.begin({"REQUEST_METHOD": "", "PATH_INFO": ""})
        body, status, headers = reception.finish(exchange, reception.failure(exchange, problem))
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *map(": ".join, headers)]
        self._safe_write("\r\n".join([*lines, "Connection: close", "", ""]).encode() + body)


class Worker(ASGIWorker):
    async def _serve(self) -> None:
        self.service = service = cast(Service, self.asgi)
        siblings: Siblings = self.app.siblings
        self._lanes = Lanes(service, siblings)
        self.asgi = Edge(service, self._lanes)
        listeners = [listener.sock for listener in self.sockets]
        tls = self.app.tls
        self.intake = Intake(listeners, lambda: Connection(self), tls, service.settings, siblings)
        asyncio.get_running_loop().set_exception_handler(_log_without_values)

        await self._stand_by(siblings)
        while self._is_wanted():
            siblings.report_signature(service.registry.signature())
            self.intake.open()
            await self._sweep()
        siblings.report_signature(None)
        self.intake.close()
        deadline = time.monotonic() + service.settings.drain_seconds
        while len(self.intake) and time.monotonic() < deadline and not self._quick_shutdown:
            await self._sweep()
        self.intake.cut_off_all()

    def _is_wanted(self) -> bool:
        return self.alive and self.ppid == os.getppid()

    async def _stand_by(self, siblings: Siblings) -> None:
        """Started during an outage of the store, a worker leaves the traffic to the others."""
        registry = self.service.registry
        if siblings.would_agree(registry.signature()):
            return
        logger.warning("This worker cannot serve what the others do, and stands by until it can.")
        with self.service.metrics.standing_by.track_inprogress():
            while self._is_wanted() and not siblings.would_agree(registry.signature()):
                await self._sweep()

    async def _sweep(self) -> None:
        self.notify()
        self._lanes.shed()
        self.intake.enforce_deadlines()
        if dropped := logs.writer.take_dropped():
            self.service.metrics.log_lines_dropped.inc(dropped)
        await asyncio.sleep(_SWEEP_SECONDS)


def _log_without_values(_: asyncio.AbstractEventLoop, context: dict) -> None:
    """asyncio's own message shows a callback's arguments."""
    if not isinstance(error := context.get("exception"), OSError):
        logger.error("The event loop met an error", exc_info=error)
