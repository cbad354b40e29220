"""What happens around every request: its route, id and key, its errors, metrics and log line."""

import io
import logging
import os
import re
import signal
from collections.abc import Iterable
from functools import lru_cache
from http import HTTPStatus
from time import perf_counter
from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from ...inference.runtime.engine import EngineError
from ...schemas.errors import Refusal
from ..api import errors, pages, v2
from ..api.errors import Problem
from ..api.keys import ApiKeys
from ..monitoring.logs import details
from ..monitoring.metrics import Metrics
from .context import EXCHANGE, UNMATCHED, Exchange, Reply, json_reply

logger = logging.getLogger("acsrisk")

PROBES = frozenset({"live", "ready", "v2.live", "v2.ready"})
_PUBLIC = PROBES | pages.ENDPOINTS | {"contract", "contract_json"}
_METHODS = frozenset({"GET", "HEAD", "POST", "OPTIONS"})
_REQUEST_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}(-.*)?"
)
_ON_EVERY_REPLY = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]


class Reception:
    """WSGI middleware around the Flask application. The worker calls its steps one by one."""

    def __init__(self, app: Flask, keys: ApiKeys, metrics: Metrics, access_log: bool) -> None:
        self._keys, self._metrics, self._access_log = keys, metrics, access_log
        self._flask, self._url_map = app.wsgi_app, app.url_map
        self._match = lru_cache(256)(self._find_route)
        app.register_error_handler(Exception, self._flask_failure)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        exchange = self.begin(environ)
        body, status, headers = self.finish(exchange, self.through_flask(exchange))
        start_response(f"{status} {HTTPStatus(status).phrase}", headers)
        return [body]

    def _find_route(self, method: str, path: str) -> tuple[str, str, dict[str, str]]:
        decoded = path.encode("latin-1").decode(errors="replace")
        rule, arguments = self._url_map.bind("").match(decoded, method, return_rule=True)
        return re.sub("<(.+?)>", r"{\1}", rule.rule), rule.endpoint, dict(arguments)

    def begin(self, environ: dict[str, Any]) -> Exchange:
        """Every exchange ends in `finish` or `abandon`."""
        start, sent = perf_counter(), environ.get("HTTP_X_REQUEST_ID")
        request_id = sent if sent and _REQUEST_ID.fullmatch(sent) else os.urandom(12).hex()
        try:
            matched = self._match(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        except HTTPException:
            matched = UNMATCHED, "", {}
        self._metrics.in_flight.inc()
        return Exchange(environ, start, request_id, *matched)

    def check_key(self, exchange: Exchange) -> None:
        if exchange.endpoint not in _PUBLIC:
            self._keys.check(exchange.environ)

    def through_flask(self, exchange: Exchange) -> Reply:
        environ = exchange.environ | {EXCHANGE: exchange}
        environ.setdefault("wsgi.input", io.BytesIO())
        try:
            self.check_key(exchange)
            with Response.from_app(self._flask, environ, buffered=True) as response:
                return Reply(response.get_data(), response.status_code, list(response.headers))
        except Exception as error:
            return self.failure(exchange, error)

    def _flask_failure(self, error: Exception) -> Reply:
        return self.failure(request.environ[EXCHANGE], error)

    def failure(self, exchange: Exchange, error: Exception) -> Reply:
        problem = _as_problem(exchange, error)
        # Its frames hold the request, in a cycle that would keep a large one in memory.
        error.__traceback__ = error.__context__ = None
        exchange.problem_code = problem.code
        if v2.owns(exchange.environ["PATH_INFO"]):
            reply = v2.error_reply(problem)
        else:
            document = problem.document(exchange.request_id)
            reply = json_reply(document, problem.status, errors.MEDIA_TYPE)
        reply.headers.extend(problem.headers.items())
        return reply

    def abandon(self) -> None:
        self._metrics.in_flight.dec()

    def finish(self, exchange: Exchange, reply: Reply) -> Reply:
        seconds, method = perf_counter() - exchange.start, exchange.environ["REQUEST_METHOD"]
        method, code = method if method in _METHODS else "OTHER", exchange.problem_code
        self._metrics.in_flight.dec()
        self._metrics.answered(exchange.route, method, reply.status, seconds, code == "OVERLOADED")
        # A line for each shed request would spend on a flood what shedding saves.
        if self._access_log and exchange.endpoint not in PROBES and code != "OVERLOADED":
            model = exchange.model
            facts = details(
                method=method,
                route=exchange.route,
                status=reply.status,
                code=code,
                durationMs=round(seconds * 1000, 2),
                model=model and model.name,
                version=model and model.version,
                **_identifiers(exchange),
            )
            logger.info("Request", extra=facts)
        reply.headers.extend([("X-Request-Id", exchange.request_id), *_ON_EVERY_REPLY])
        return reply


def _identifiers(exchange: Exchange) -> dict[str, str | None]:
    trace = _TRACEPARENT.fullmatch(exchange.environ.get("HTTP_TRACEPARENT", ""))
    return {"requestId": exchange.request_id, "traceId": trace and trace[1]}


def _as_problem(exchange: Exchange, error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, Refusal):
        return Problem(422, "INVALID_REQUEST", str(error), error.errors)
    if isinstance(error, HTTPException) and error.code:
        headers = {name: value for name, value in error.get_headers() if name == "Allow"}
        code = error.name.upper().replace(" ", "_")
        return Problem(error.code, code, f"{error.name}. See /openapi.yaml.", headers=headers)
    reason = str(error) if isinstance(error, EngineError) else None
    facts = details(reason=reason, **_identifiers(exchange))
    logger.error("Request failed", exc_info=error, extra=facts)
    if isinstance(error, EngineError) and error.fatal:
        os.kill(os.getpid(), signal.SIGTERM)  # gunicorn starts a worker with a fresh context.
    return Problem(500, "INTERNAL_ERROR", "No risk was computed. The log has this request's id.")
