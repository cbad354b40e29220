"""Bytes from a client to WSGI environments and bodies, by llhttp."""

import sys
from functools import lru_cache
from typing import Any, Protocol
from urllib.parse import unquote_to_bytes

from httptools import (
    HttpParserCallbackError,
    HttpParserError,
    HttpParserUpgrade,
    HttpRequestParser,
    parse_url,
)

from ..api.bodies import incomplete_body
from ..api.errors import Problem

_MAX_TARGET_BYTES, _MAX_HEAD_BYTES, _MAX_HEADERS = 4094, 1 << 16, 100
_ENVIRON = {
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.errors": sys.stderr,
    "SCRIPT_NAME": "",
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "80",
}


class Receiver(Protocol):
    def request_began(self) -> None: ...

    def head_arrived(self, environ: dict[str, Any], keep_alive: bool) -> None: ...

    def body_arrived(self, piece: bytes) -> None: ...

    def request_ended(self) -> None: ...


def _malformed(status: int, reason: str) -> Problem:
    return Problem(status, "MALFORMED_REQUEST", f"Not valid HTTP: {reason}.")


@lru_cache(128)
def _environ_key(header: bytes) -> str:
    name = header.decode("latin-1").upper()
    if name in ("CONTENT-TYPE", "CONTENT-LENGTH"):
        return name.replace("-", "_")
    # X_API_Key must not pass for X-API-Key, which a proxy may set or strip.
    return "ignored" if "_" in name else "HTTP_" + name.replace("-", "_")


class RequestParser:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver, self._parser = receiver, HttpRequestParser(self)
        self._target, self._headers = b"", []
        self._in_body, self._bytes_since_progress = False, 0

    def feed(self, data: bytes) -> None:
        """Raises a `Problem`, after which nothing more can be read."""
        self._bytes_since_progress += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self._parser = HttpRequestParser(self)
            except HttpParserCallbackError as error:
                raise error.__context__ or error from None
            except HttpParserError as error:
                # llhttp's reasons are fixed texts; that of a bad target quotes it.
                reason = "its target" if type(error) is not HttpParserError else error
                raise incomplete_body() if self._in_body else _malformed(400, str(reason)) from None
        # The parser gathers a header or trailer without limit.
        if self._bytes_since_progress > _MAX_HEAD_BYTES:
            raise _malformed(431, f"its headers are over {_MAX_HEAD_BYTES} bytes")

    def _head_without_upgrade(self) -> bytes:
        """Java offers HTTP/2 with every request, and the parser stops at an offer, bodiless."""
        method, version = self._parser.get_method(), self._parser.get_http_version()
        if method == b"CONNECT":
            raise _malformed(400, "this is no proxy")
        lines = [b"%s %s HTTP/%s" % (method, self._target, version.encode())]
        lines += [b"%s: %s" % pair for pair in self._headers if pair[0].lower() != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def on_message_begin(self) -> None:
        self._target, self._headers = b"", []
        self._receiver.request_began()

    def on_url(self, piece: bytes) -> None:
        self._target += piece
        if len(self._target) > _MAX_TARGET_BYTES:
            raise _malformed(414, f"its path and query are over {_MAX_TARGET_BYTES} bytes")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))
        if len(self._headers) > _MAX_HEADERS or len(name) > _MAX_TARGET_BYTES:
            raise _malformed(431, f"it has over {_MAX_HEADERS} headers, or an endless name")

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade():
            return
        try:
            url = parse_url(self._target)
        except HttpParserError:
            raise _malformed(400, "its target") from None
        environ = _ENVIRON | {
            "REQUEST_METHOD": parser.get_method().decode(),
            "PATH_INFO": unquote_to_bytes(url.path or b"/").decode("latin-1"),
            "QUERY_STRING": (url.query or b"").decode("latin-1"),
            "SERVER_PROTOCOL": "HTTP/" + parser.get_http_version(),
        }
        for name, value in self._headers:
            key, text = _environ_key(name), value.decode("latin-1").rstrip(" \t")
            environ[key] = f"{environ[key]},{text}" if key in environ else text
        self._in_body, self._bytes_since_progress = True, 0
        self._receiver.head_arrived(environ, parser.should_keep_alive())

    def on_body(self, piece: bytes) -> None:
        self._bytes_since_progress = 0
        self._receiver.body_arrived(piece)

    def on_message_complete(self) -> None:
        if self._in_body:
            self._in_body = False
            self._receiver.request_ended()
