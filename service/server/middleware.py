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
from ..monitoring.logs import details, log_request
from ..monitoring.metrics import Metrics
from ..monitoring.traces import tracer_if_asked_for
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
    """The one middleware. The ASGI edge calls its steps one by one; WSGI servers call it whole."""

    def __init__(self, app: Flask, keys: ApiKeys, metrics: Metrics, access_log: bool) -> None:
        self._keys, self._metrics, self._access_log = keys, metrics, access_log
        self._app, self._url_map, self._tracer = app, app.url_map, tracer_if_asked_for()
        self._match = lru_cache(256)(self._find_route)
        app.register_error_handler(Exception, self._flask_failure)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        exchange = self.begin(environ)
        try:
            self.check_key(exchange)
            reply = self.through_flask(exchange)
        except Problem as problem:
            reply = self.failure(exchange, problem)
        body, status, headers = self.finish(exchange, reply)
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
        if exchange.endpoint in _PUBLIC:
            return
        exchange.caller, scopes = self._keys.identify(exchange.environ)
        needed = "metrics" if exchange.endpoint == "metrics" else "predict"
        if needed not in scopes:
            raise Problem(403, "FORBIDDEN", f"This API key lacks the scope {needed}.")

    def through_flask(self, exchange: Exchange) -> Reply:
        environ = exchange.environ | {EXCHANGE: exchange}
        environ.setdefault("wsgi.input", io.BytesIO())
        try:
            with Response.from_app(self._app.wsgi_app, environ, buffered=True) as response:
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
        if exchange.endpoint not in PROBES and code != "OVERLOADED":
            self._report(exchange, method, reply.status, seconds)
        reply.headers.extend([("X-Request-Id", exchange.request_id), *_ON_EVERY_REPLY])
        return reply

    def _report(self, exchange: Exchange, method: str, status: int, seconds: float) -> None:
        model = exchange.model
        facts = {
            "code": exchange.problem_code,
            "caller": exchange.caller,
            "model": model and model.name,
            "version": model and model.version,
            "digest": model and model.digest,
        }
        if self._access_log:
            duration = round(seconds * 1000, 2)
            own = {
                "method": method,
                "route": exchange.route,
                "status": status,
                "durationMs": duration,
            }
            log_request(own | facts | _identifiers(exchange))
        if self._tracer:
            attributes = {
                "http.request.method": method,
                "http.route": exchange.route,
                "http.response.status_code": status,
                "acsrisk.request_id": exchange.request_id,
            } | {f"acsrisk.{name}": value for name, value in facts.items()}
            whole = f"{method} {exchange.route}", exchange.start, exchange.start + seconds
            traceparent = exchange.environ.get("HTTP_TRACEPARENT", "")
            self._tracer.record(whole, exchange.stages, traceparent, attributes, status >= 500)


def _identifiers(exchange: Exchange) -> dict[str, str | None]:
    sent = exchange.environ.get("HTTP_TRACEPARENT")
    trace = _TRACEPARENT.fullmatch(sent) if sent else None
    return {"requestId": exchange.request_id, "traceId": trace[1] if trace else None}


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
