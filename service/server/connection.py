"""One client's connection: its requests read whole on the event loop, and answered in order."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Any, cast

from ..api.bodies import BodyLimit, incomplete_body
from ..api.errors import Problem
from ..app import Service
from .context import Exchange, Reply
from .parser import RequestParser
from .queues import Lanes

# Bodies up to this size are outside the worker's budget, so that large ones cannot shut them out.
_FREE_BYTES = 1 << 16
# A client sees an early refusal only if it can finish sending.
_DRAIN_BYTES, _LINGER_SECONDS = 128 << 20, 2
_MAX_PIPELINED = 64


@dataclass(slots=True)
class _Request:
    exchange: Exchange
    keep_alive: bool
    limit: BodyLimit
    body: bytearray = field(default_factory=bytearray)
    received: int = 0
    held: int = 0  # Of the worker's budget.
    refusal: Exception | None = None
    complete: bool = False
    started: bool = False


@lru_cache(16)
def _opening(status: int, second: int) -> str:
    phrase, date = HTTPStatus(status).phrase, formatdate(second, usegmt=True)
    return f"HTTP/1.1 {status} {phrase}\r\nDate: {date}\r\n"


class Connection(asyncio.Protocol):
    """Has been in its present state `since`, and may stay so for `allowed` seconds."""

    def __init__(
        self, service: Service, lanes: Lanes, on_close: Callable[["Connection"], None]
    ) -> None:
        self._reception, self._settings, self._lanes = service.reception, service.settings, lanes
        self._on_close, self._parser = on_close, RequestParser(self)
        self._unanswered: deque[_Request] = deque()
        self._receiving: _Request | None = None
        self._transport: asyncio.Transport | None = None
        self._in_head = self._deaf = self._backed_up = self._paused = False
        self.draining = False
        self._rest()

    def _rest(self) -> None:
        self.idle, self.since = True, time.monotonic()
        self.allowed: float = self._settings.keep_alive_seconds

    def abort(self) -> None:
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        # One that a lane has is finished when the lane answers.
        while self._unanswered and not self._unanswered[-1].started:
            self._release(self._unanswered.pop())
            self._reception.abandon()
        self._on_close(self)

    def pause_writing(self) -> None:
        self._backed_up = True

    def resume_writing(self) -> None:
        self._backed_up = False
        self._proceed()

    def data_received(self, data: bytes) -> None:
        if self._deaf:
            return
        try:
            self._parser.feed(data)
        except Exception as error:
            self._give_up(error)
        self._proceed()

    def eof_received(self) -> bool:
        """Whether to stay open, for a client that has only finished sending."""
        if self._receiving and not self._deaf:
            self._give_up(incomplete_body())
        self._deaf = self.draining = True
        self._proceed()
        return bool(self._unanswered or self._backed_up)

    def _give_up(self, error: Exception) -> None:
        """Where one request ends is unknown from here on, so its refusal is the last reply."""
        self._deaf = True
        if self._receiving is None:
            self.head_arrived({"REQUEST_METHOD": "", "PATH_INFO": ""}, keep_alive=False)
        assert self._receiving is not None
        self._receiving.refusal, self._receiving.keep_alive = error, False

    def request_began(self) -> None:
        self._in_head = True
        if len(self._unanswered) >= _MAX_PIPELINED:
            raise Problem(400, "MALFORMED_REQUEST", "Too many requests are pipelined.")
        if self.idle:
            self.idle, self.since = False, time.monotonic()
            self.allowed = self._settings.header_seconds

    def head_arrived(self, environ: dict[str, Any], keep_alive: bool) -> None:
        self._in_head, self.idle, self.allowed = False, False, self._settings.request_seconds
        exchange = self._reception.begin(environ)
        request = self._receiving = _Request(exchange, keep_alive, self._lanes.body_limit(exchange))
        self._unanswered.append(request)
        try:
            self._reception.check_key(exchange)
            request.limit.enforce(int(environ.get("CONTENT_LENGTH", 0)))
        except Problem as problem:
            request.refusal = problem
        if environ.get("HTTP_EXPECT", "").lower() == "100-continue":
            if request.refusal:
                request.keep_alive = False  # Its body may or may not follow.
            elif self._transport and len(self._unanswered) == 1:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def body_arrived(self, piece: bytes) -> None:
        request = self._receiving
        assert request is not None
        request.received += len(piece)
        if request.refusal:
            if request.received > request.limit.size + _DRAIN_BYTES:
                self.abort()
            return
        try:
            request.limit.enforce(request.received)
            if request.received > _FREE_BYTES:
                self._lanes.hold(len(piece))
                request.held += len(piece)
            request.body += piece
        except Problem as problem:
            request.refusal = problem

    def request_ended(self) -> None:
        assert self._receiving is not None
        self._receiving.complete, self._receiving = True, None

    def _proceed(self) -> None:
        """Starts the oldest request if it can, and reads no further ahead than the next."""
        transport, unanswered = self._transport, self._unanswered
        if transport is None or transport.is_closing():
            return
        if self._paused != (len(unanswered) > 1):
            self._paused = not self._paused
            (transport.pause_reading if self._paused else transport.resume_reading)()
        if self._backed_up:
            return
        if not unanswered:
            if self._receiving or self._in_head:
                return
            if self._deaf:
                transport.close()
            else:
                self._rest()
        elif not (request := unanswered[0]).started:
            if request.refusal:
                request.started = True
                self._respond(self._reception.failure(request.exchange, request.refusal))
            elif request.complete:
                request.started, request.exchange.body = True, request.body
                self._lanes.add(request.exchange, self._respond)

    def _release(self, request: _Request) -> None:
        request.body, request.exchange.body = bytearray(), None
        if request.held:
            self._lanes.hold(-request.held)

    def _respond(self, reply: Reply) -> None:
        request = self._unanswered.popleft()
        self._release(request)
        body, status, headers = self._reception.finish(request.exchange, reply)
        if self._transport is None or self._transport.is_closing():
            return
        last = not request.keep_alive or (self.draining and not self._unanswered)
        headers.append(("Connection", "close" if last else "keep-alive"))
        head = _opening(status, int(time.time())) + "\r\n".join(map(": ".join, headers))
        if request.exchange.environ["REQUEST_METHOD"] == "HEAD":
            body = b""
        self._transport.write(b"%s\r\n\r\n%s" % (head.encode("latin-1"), body))
        if not last:
            if self._unanswered:
                self.since = time.monotonic()
            self._proceed()
        elif request.complete:
            self._transport.close()
        else:
            # Closing on unread bytes resets the connection, and may take the reply with it.
            self._deaf, self.since, self.allowed = True, time.monotonic(), _LINGER_SECONDS
            if self._transport.can_write_eof():
                self._transport.write_eof()
