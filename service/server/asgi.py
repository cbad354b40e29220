"""The ASGI edge: each request through the middleware, read within its limits, and to its lane."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

from ..api.bodies import BodyLimit, incomplete_body
from ..api.errors import Problem, malformed, unavailable
from ..app import Service
from .context import Exchange, Reply
from .queues import Lanes

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Bodies and answers up to this size are outside the budget, so large ones cannot shut them out.
_FREE_BYTES = 1 << 16
_BATCHES_IN_MEMORY = 8
# A client sees an early refusal only if it can finish sending.
_DRAIN_BYTES = 128 << 20
_ORIGIN = re.compile(r"^https?://[^/]*")
_ENVIRON = {
    "wsgi.version": (1, 0),
    "wsgi.errors": sys.stderr,
    "SCRIPT_NAME": "",
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "80",
}


@lru_cache(128)
def _environ_key(header: bytes) -> str:
    name = header.decode("latin-1").upper()
    if name in ("CONTENT-TYPE", "CONTENT-LENGTH"):
        return name.replace("-", "_")
    # X_API_Key must not pass for X-API-Key, which a proxy may set or strip.
    return "ignored" if "_" in name else "HTTP_" + name.replace("-", "_")


def _environ(scope: Message) -> dict[str, Any]:
    path = scope["path"]
    if not path.startswith("/"):  # A proxy may send the whole URL.
        path = _ORIGIN.sub("", path)
    environ = _ENVIRON | {
        "wsgi.url_scheme": scope["scheme"],
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": path.encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_PROTOCOL": "HTTP/" + scope["http_version"],
    }
    for name, value in scope["headers"]:
        key, text = _environ_key(name), value.decode("latin-1")
        environ[key] = f"{environ[key]},{text}" if key in environ else text
    return environ


class Edge:
    """The ASGI application. Make it on the event loop that will run it."""

    def __init__(self, service: Service, lanes: Lanes) -> None:
        self._reception, self._lanes = service.reception, lanes
        self._loop = asyncio.get_running_loop()
        self._bytes_left = _BATCHES_IN_MEMORY * service.settings.max_batch_bytes

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        exchange = self._reception.begin(_environ(scope))
        try:
            try:
                reply = await self._answer(exchange, receive)
            except Problem as problem:
                reply = self._reception.failure(exchange, problem)
            except asyncio.CancelledError:  # The client has gone.
                self._reception.abandon()
                raise
            body, status, headers = self._reception.finish(exchange, reply)
            encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers]
            await send({"type": "http.response.start", "status": status, "headers": encoded})
            await send({"type": "http.response.body", "body": body})
        finally:
            self._release(exchange)
        if not exchange.is_read and "HTTP_EXPECT" not in exchange.environ:
            await _discard_body(receive)

    async def _answer(self, exchange: Exchange, receive: Receive) -> Reply:
        environ = exchange.environ
        if "HTTP_HOST" not in environ and environ["SERVER_PROTOCOL"] != "HTTP/1.0":
            raise malformed(400, "it has no Host header")
        self._reception.check_key(exchange)
        await self._read_body(exchange, receive, self._lanes.body_limit(exchange))
        answered: asyncio.Future[Reply] = self._loop.create_future()
        self._lanes.add(exchange, partial(_resolve, answered))
        reply = await answered
        self._release(exchange)
        # It stays in memory for as long as the client takes to read it.
        if len(reply.body) > _FREE_BYTES and exchange.model:
            self._hold(exchange, len(reply.body))
        return reply

    async def _read_body(self, exchange: Exchange, receive: Receive, limit: BodyLimit) -> None:
        limit.enforce(int(exchange.environ.get("CONTENT_LENGTH", 0)))
        body = bytearray()
        while not exchange.is_read:
            message = await receive()
            if message["type"] != "http.request":
                raise incomplete_body()
            exchange.is_read = not message["more_body"]
            body += message["body"]
            limit.enforce(len(body))
            if len(body) > _FREE_BYTES:
                self._hold(exchange, len(message["body"]))
        exchange.body = body

    def _hold(self, exchange: Exchange, size: int) -> None:
        if self._bytes_left <= 0:
            raise unavailable("OVERLOADED", "Too many large bodies or answers are in progress.")
        self._bytes_left -= size
        exchange.held_bytes += size

    def _release(self, exchange: Exchange) -> None:
        self._bytes_left += exchange.held_bytes
        exchange.held_bytes, exchange.body = 0, b""


def _resolve(answered: asyncio.Future[Reply], reply: Reply) -> None:
    if not answered.cancelled():
        answered.set_result(reply)


async def _discard_body(receive: Receive) -> None:
    discarded, message = 0, {"more_body": True}
    while message.get("more_body") and discarded < _DRAIN_BYTES:
        message = await receive()
        discarded += len(message.get("body", b""))
