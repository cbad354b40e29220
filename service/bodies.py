"""Reading and parsing request bodies within bounded memory."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from flask import Request
from werkzeug.exceptions import ClientDisconnected

from ..schemas.errors import Refusal, quote, shorten
from .problems import Problem, unavailable

_READ_BYTES = 1 << 16
# Parsed, `{}` takes thirty times its length. No real request packs its values this densely.
_BYTES_PER_CONTAINER, _BYTES_PER_VALUE = 48, 8
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class BodyReader:
    """Holds at most `budget` bytes of bodies at once, beyond the first piece of each."""

    def __init__(self, budget: int) -> None:
        self._left, self._lock = budget, threading.Lock()

    def _spend(self, size: int) -> bool:
        with self._lock:
            self._left -= size
            return self._left >= 0

    @contextmanager
    def read(self, request: Request, limit: int, option: str) -> Iterator[bytearray]:
        if request.mimetype and not request.is_json:
            raise Problem(415, "UNSUPPORTED_MEDIA_TYPE", "Send Content-Type: application/json.")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise Problem(415, "UNSUPPORTED_MEDIA_TYPE", "Send the body uncompressed.")
        body, spent, declared = bytearray(), 0, request.content_length or 0
        try:
            while max(declared, len(body)) <= limit and (piece := _next_piece(request)):
                body += piece
                if len(body) > _READ_BYTES:
                    spent += len(piece)
                    if not self._spend(len(piece)):
                        raise unavailable("OVERLOADED", "Too many large bodies are in progress.")
            if max(declared, len(body)) > limit:
                raise Problem(413, "BODY_TOO_LARGE", f"The body is over {limit} bytes ({option}).")
            yield body
        finally:
            if spent:
                self._spend(-spent)


def _next_piece(request: Request) -> bytes:
    try:
        return request.stream.read(_READ_BYTES)
    except (OSError, ClientDisconnected):
        raise Problem(400, "INCOMPLETE_BODY", "The body ended early or is badly chunked.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        field = shorten(name).encode(errors="replace").decode()
        raise Refusal.of(field, "DUPLICATE_FIELD", f"{quote(name)} is given more than once.")
    return members


def parse_json(body: bytearray, limit: int, option: str) -> Any:
    """NaN and infinities pass, so that the encoder can refuse them by field."""
    containers, values = limit // _BYTES_PER_CONTAINER, limit // _BYTES_PER_VALUE
    if body.count(b"{") + body.count(b"[") > containers or body.count(b",") > values:
        detail = (
            f"The body has over {containers} objects and arrays, or {values} values ({option})."
        )
        raise Problem(413, "BODY_TOO_LARGE", detail)
    try:
        parsed = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_object)
        if _SURROGATE.search(body):
            orjson.dumps(parsed)  # Half a surrogate pair could not be echoed in an answer.
    except json.JSONDecodeError as error:
        reason = f"{error.msg}, at line {error.lineno}, column {error.colno}"
    except RecursionError:
        reason = "it is nested too deeply"
    except (UnicodeError, orjson.JSONEncodeError):
        reason = "it is not valid UTF-8"
    except ValueError:
        reason = "a number has too many digits"
    else:
        return parsed
    raise Problem(400, "MALFORMED_JSON", f"The body is not usable JSON: {reason}.")
