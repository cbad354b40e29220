"""The routes, and the table of operations from which they and the OpenAPI document are made."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import orjson
from flask import Flask, Response, g, request
from marshmallow import Schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ..inference.model import Model
from ..inference.store import is_version
from ..schemas import requests
from . import shapes
from .bodies import BodyReader, parse_json
from .lanes import Lane
from .metrics import Metrics
from .problems import Problem
from .registry import Registry, Served
from .settings import Settings

MODELS = "/api/v1/models"
_BATCHES_IN_MEMORY = 8


@dataclass(frozen=True)
class Operation:
    path: str
    operation_id: str
    summary: str
    request: type[Schema]
    answer: type[Schema]
    lane: str


OPERATIONS = (
    Operation(
        "predictions",
        "predict",
        "One patient's risks",
        requests.PredictionRequest,
        shapes.Prediction,
        "prediction",
    ),
    Operation(
        "predictions/batch",
        "predictBatch",
        "Many patients' risks; one bad patient does not fail the rest",
        requests.BatchRequest,
        shapes.BatchAnswer,
        "batch",
    ),
    Operation(
        "scenarios",
        "compareScenarios",
        "A patient's risks after interventions or other changes",
        requests.ScenariosRequest,
        shapes.ScenariosAnswer,
        "explanation",
    ),
    Operation(
        "attributions",
        "attribute",
        "Each feature's Shapley contribution to a patient's risk",
        requests.AttributionsRequest,
        shapes.AttributionsAnswer,
        "explanation",
    ),
    Operation(
        "dependence",
        "traceDependence",
        "A patient's risks as one or two features vary",
        requests.DependenceRequest,
        shapes.DependenceAnswer,
        "explanation",
    ),
)


def json_response(
    document: Any, status: int = 200, media_type: str = "application/json"
) -> Response:
    return Response(orjson.dumps(document), status, content_type=media_type)


class Routes:
    def __init__(self, settings: Settings, registry: Registry, metrics: Metrics) -> None:
        self._settings, self._registry, self._metrics = settings, registry, metrics
        self._bodies = BodyReader(_BATCHES_IN_MEMORY * settings.max_batch_bytes)
        self._lanes = {
            "prediction": Lane(settings.max_wait_seconds),
            "explanation": Lane(settings.max_wait_seconds),
            "batch": Lane(settings.max_batch_wait_seconds),
        }

    def short_lanes(self) -> dict[str, Lane]:
        """Operation -> its lane, batches aside."""
        return {o.path: self._lanes[o.lane] for o in OPERATIONS if o.lane != "batch"}

    def register(self, app: Flask) -> None:
        app.add_url_rule("/health/live", view_func=self.live)
        app.add_url_rule("/health/ready", view_func=self.ready)
        app.add_url_rule("/metrics", view_func=self.metrics)
        app.add_url_rule(MODELS, view_func=self.models)
        app.add_url_rule(f"{MODELS}/<name>", view_func=self.card)
        for operation in OPERATIONS:
            app.add_url_rule(
                f"{MODELS}/<name>/{operation.path}",
                operation.operation_id,
                lambda name, operation=operation: self.operate(operation, name),
                methods=["POST"],
            )

    def live(self) -> Response:
        return json_response({"status": "UP"})

    def ready(self) -> Response:
        return self.live() if self._registry.is_ready() else json_response({"status": "DOWN"}, 503)

    def metrics(self) -> Response:
        return Response(self._metrics.exposition(), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def models(self) -> Response:
        return json_response(
            {"models": [_summary(*item) for item in self._registry.served.items()]}
        )

    def card(self, name: str) -> Response:
        return json_response(self._model(name).card())

    def _model(self, name: str) -> Model:
        version = None
        if request.query_string:
            # A misspelt pin must not be answered by the default version.
            pins = request.args.getlist("version")
            if len(request.args) != 1 or len(pins) != 1 or not is_version(pins[0]):
                detail = "The only query parameter is version, a whole number."
                raise Problem(400, "INVALID_QUERY", detail)
            version = int(pins[0])
        g.model = self._registry.model(name, version)
        return g.model

    def operate(self, operation: Operation, name: str) -> Response:
        settings, model = self._settings, self._model(name)
        limit = (settings.max_body_bytes, "--max-body-bytes")
        if operation.lane == "batch":
            limit = (settings.max_batch_bytes, "--max-batch-bytes")
        # The body is read first, so that a slow sender holds no turn.
        with self._bodies.read(request, *limit) as body:
            arrived = perf_counter()
            with self._lanes[operation.lane].turn(request.environ):
                admitted = perf_counter()
                document = parse_json(body, *limit)
                parsed = perf_counter()
                response = json_response(model.answer(operation.path, document))
        observer = model.predictor.observer
        observer.stage("queue", admitted - arrived)
        observer.stage("parsing", parsed - admitted)
        observer.stage("answering", perf_counter() - parsed)
        return response


def _summary(name: str, served: Served) -> dict[str, Any]:
    summary: dict[str, Any] = {"name": name}
    if served.default:
        summary |= {"version": served.default.version, "device": served.default.device}
    if served.fault:
        summary["reason"] = served.fault
    summary["versions"] = [
        {"version": status.version, "state": status.state, "reason": status.reason}
        for status in served.statuses
    ]
    return summary
