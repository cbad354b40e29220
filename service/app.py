"""The Flask application factory, and what happens around every request."""

import logging
import os
import re
import signal
import threading
from time import perf_counter

from flask import Flask, Response, g, request
from werkzeug.exceptions import HTTPException

from ..inference.engine import EngineError
from ..schemas.errors import Refusal
from . import pages, problems
from .keys import ApiKeys
from .logs import details
from .metrics import Metrics
from .openapi import openapi_document, openapi_yaml
from .problems import Problem
from .registry import Registry
from .routes import Routes, json_response
from .settings import Settings
from .triage import Triage

logger = logging.getLogger("acsrisk")

_REQUEST_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}(-.*)?"
)
_PROBES = frozenset({"live", "ready"})
_PUBLIC = _PROBES | pages.ENDPOINTS | {"contract", "contract_json"}
_METHODS = frozenset({"GET", "HEAD", "POST", "OPTIONS"})


def create_app(settings: Settings | None = None, watch: bool = True) -> Flask:
    """Loads and warms every model. Call it after any fork: CUDA and threads do not survive one."""
    settings = settings or Settings()
    keys, metrics = ApiKeys(settings), Metrics()
    registry = Registry(settings, metrics)
    app = Flask("acsrisk", static_folder=None)
    app.url_map.merge_slashes = False
    app.extensions["acsrisk"] = registry
    routes = Routes(settings, registry, metrics)
    routes.register(app)
    app.extensions["acsrisk.triage"] = Triage(routes.short_lanes(), metrics)
    app.add_url_rule(
        "/openapi.yaml", "contract", lambda: Response(openapi_yaml(), mimetype="application/yaml")
    )
    app.add_url_rule("/openapi.json", "contract_json", lambda: json_response(openapi_document()))
    pages.register(app)

    @app.before_request
    def begin() -> None:
        g.start = perf_counter()
        sent = request.environ.get("HTTP_X_REQUEST_ID", "")
        g.request_id = sent if _REQUEST_ID.fullmatch(sent) else problems.new_request_id()
        metrics.in_flight.inc()
        if request.endpoint not in _PUBLIC:
            keys.check(request)

    @app.after_request
    def finish(response: Response) -> Response:
        metrics.in_flight.dec()
        response.headers.extend(
            {
                "X-Request-Id": g.request_id,
                "Cache-Control": "no-store",
                "X-Content-Type-Options": "nosniff",
            }
        )
        _record(response.status_code, metrics, settings.access_log)
        return response

    app.register_error_handler(Exception, _problem_response)
    if watch:
        threading.Thread(target=registry.watch, name="store", daemon=True).start()
    return app


def _identifiers() -> dict[str, str | None]:
    trace = _TRACEPARENT.fullmatch(request.environ.get("HTTP_TRACEPARENT", ""))
    return {"requestId": g.request_id, "traceId": trace and trace[1]}


def _record(status: int, metrics: Metrics, access_log: bool) -> None:
    seconds, rule, code = perf_counter() - g.start, request.url_rule, g.get("problem")
    # The route's template, not the path: a path can hold anything, a patient's name included.
    route = rule.rule.replace("<name>", "{name}") if rule else "unmatched"
    method = request.method if request.method in _METHODS else "OTHER"
    metrics.answered(route, method, status, seconds, shed=code == "OVERLOADED")
    if access_log and request.endpoint not in _PROBES:
        model = g.get("model")
        facts = details(
            method=method,
            route=route,
            status=status,
            code=code,
            durationMs=round(seconds * 1000, 2),
            model=model and model.name,
            version=model and model.version,
            **_identifiers(),
        )
        logger.info("Request", extra=facts)


def _problem_response(error: Exception) -> Response:
    problem = _as_problem(error)
    g.problem = problem.code
    response = json_response(problem.document(g.request_id), problem.status, problems.MEDIA_TYPE)
    response.headers.extend(problem.headers)
    return response


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, Refusal):
        return Problem(422, "INVALID_REQUEST", str(error), error.errors)
    if isinstance(error, HTTPException) and error.code:
        headers = {name: value for name, value in error.get_headers() if name == "Allow"}
        code = error.name.upper().replace(" ", "_")
        return Problem(error.code, code, f"{error.name}. See /openapi.yaml.", headers=headers)
    reason = str(error) if isinstance(error, EngineError) else None
    logger.error("Request failed", exc_info=error, extra=details(reason=reason, **_identifiers()))
    if isinstance(error, EngineError) and error.fatal:
        os.kill(os.getpid(), signal.SIGTERM)  # gunicorn starts a worker with a fresh context.
    return Problem(500, "INTERNAL_ERROR", "No risk was computed. The log has this request's id.")
