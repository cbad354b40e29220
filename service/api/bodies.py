"""Reading and parsing request bodies within bounded memory."""

import json
import re
from collections import Counter
from typing import Any, NamedTuple

import orjson
from werkzeug.exceptions import ClientDisconnected
from werkzeug.wsgi import get_content_length, get_input_stream

from ...schemas.errors import Refusal, quote, shorten
from ...schemas.text import count_of
from ..server.context import Exchange
from ..settings import Settings
from .errors import Problem

_READ_BYTES = 1 << 16
# Parsed, `{}` takes thirty times its length. No real request packs its values this densely.
_BYTES_PER_CONTAINER, _BYTES_PER_VALUE = 48, 8
# It sets aside twelve times the length before it starts.
_MOST_FOR_ORJSON = 4 << 20
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_HUGE_NUMBER = re.compile(rb"\+(?<=\de\+)")  # As in 1e+20. A rare first byte is found sooner.
_JSON_TYPE = re.compile(r"\s*(application/([^;]*\+)?json\s*)?(;.*)?", re.IGNORECASE)


class BodyLimit(NamedTuple):
    size: int
    option: str

    @classmethod
    def of(cls, settings: Settings, batch: bool) -> BodyLimit:
        if batch:
            return cls(settings.max_batch_bytes, "--max-batch-bytes")
        return cls(settings.max_body_bytes, "--max-body-bytes")

    def enforce(self, size: int) -> None:
        if size > self.size:
            detail = f"The body is over {self.size} bytes ({self.option})."
            raise Problem(413, "BODY_TOO_LARGE", detail)


def incomplete_body() -> Problem:
    return Problem(400, "INCOMPLETE_BODY", "The body ended early or is badly chunked.")


def read_body(exchange: Exchange, limit: BodyLimit) -> bytes | bytearray:
    """The ASGI edge has read it already; a WSGI server has not."""
    if exchange.body is not None:
        return exchange.body
    limit.enforce(get_content_length(exchange.environ) or 0)
    stream, body = get_input_stream(exchange.environ), bytearray()
    try:
        while piece := stream.read(_READ_BYTES):
            body += piece
            limit.enforce(len(body))
    except OSError, ClientDisconnected:
        raise incomplete_body() from None
    return body


def read_json_text(exchange: Exchange, limit: BodyLimit) -> bytes | bytearray:
    if not _JSON_TYPE.fullmatch(exchange.environ.get("CONTENT_TYPE", "")):
        raise Problem(415, "UNSUPPORTED_MEDIA_TYPE", "Send Content-Type: application/json.")
    if exchange.environ.get("HTTP_CONTENT_ENCODING", "identity") != "identity":
        raise Problem(415, "UNSUPPORTED_MEDIA_TYPE", "Send the body uncompressed.")
    return read_body(exchange, limit)


def parse_json(body: bytes | bytearray, limit: BodyLimit) -> Any:
    """NaN and infinities pass, so that the encoder can refuse them by field."""
    containers, values = limit.size // _BYTES_PER_CONTAINER, limit.size // _BYTES_PER_VALUE
    if len(body) > containers and (
        count_of(b"{", body) + count_of(b"[", body) > containers or count_of(b",", body) > values
    ):
        detail = (
            f"The body has over {containers} objects and arrays, "
            f"or {values} values ({limit.option})."
        )
        raise Problem(413, "BODY_TOO_LARGE", detail)
    if len(body) > _MOST_FOR_ORJSON:
        return _parse_naming_faults(body)
    try:
        parsed = orjson.loads(body)
        written = orjson.dumps(parsed)
    except orjson.JSONDecodeError, orjson.JSONEncodeError:
        return _parse_naming_faults(body)
    # orjson keeps the last of a repeated key, which loses a colon unless an escaped one makes up
    # for it, and rounds integers beyond 64 bits.
    whole = count_of(b":", written) == count_of(b":", body) and b"\\u003" not in body
    if whole and not _HUGE_NUMBER.search(written):
        return parsed
    del parsed, written
    return _parse_naming_faults(body)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        field = shorten(name).encode(errors="replace").decode()
        raise Refusal.of(field, "DUPLICATE_FIELD", f"{quote(name)} is given more than once.")
    return members


def _parse_naming_faults(body: bytes | bytearray) -> Any:
    try:
        parsed = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_object)
        if _SURROGATE.search(body):
            # Half a surrogate pair could not be echoed in an answer.
            json.dumps(parsed, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        reason = f"{error.msg}, at line {error.lineno}, column {error.colno}"
    except RecursionError:
        reason = "it is nested too deeply"
    except UnicodeError:
        reason = "it is not valid UTF-8"
    except ValueError:
        reason = "a number has too many digits"
    else:
        return parsed
    raise Problem(400, "MALFORMED_JSON", f"The body is not usable JSON: {reason}.")
