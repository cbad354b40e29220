"""The routes, and the table of operations from which they and the OpenAPI document are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from flask import Flask, request
from marshmallow import Schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ...inference.model import Model
from ...schemas import requests, responses
from ...store.layout import is_version
from ..monitoring.metrics import Metrics
from ..registry import Registry, Served
from ..server.batching import Results, answer_together, only_reply
from ..server.context import EXCHANGE, Exchange, Reply, json_reply, sized_reply
from ..settings import Settings
from .bodies import BodyLimit, parse_json, read_json_text
from .errors import Problem
from .model_routes import ModelRoutes

MODELS = "/api/v1/models"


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
        responses.Prediction,
        "prediction",
    ),
    Operation(
        "predictions/batch",
        "predictBatch",
        "Many patients' risks; one bad patient does not fail the rest",
        requests.BatchRequest,
        responses.BatchAnswer,
        "batch",
    ),
    Operation(
        "scenarios",
        "compareScenarios",
        "A patient's risks after interventions or other changes",
        requests.ScenariosRequest,
        responses.ScenariosAnswer,
        "explanation",
    ),
    Operation(
        "attributions",
        "attribute",
        "Each feature's Shapley contribution to a patient's risk",
        requests.AttributionsRequest,
        responses.AttributionsAnswer,
        "explanation",
    ),
    Operation(
        "dependence",
        "traceDependence",
        "A patient's risks as one or two features vary",
        requests.DependenceRequest,
        responses.DependenceAnswer,
        "explanation",
    ),
    Operation(
        "uncertainty",
        "assessUncertainty",
        "How far a patient's risks could move if everything were measured",
        requests.UncertaintyRequest,
        responses.UncertaintyAnswer,
        "explanation",
    ),
)
_BY_ENDPOINT = {operation.operation_id: operation for operation in OPERATIONS}


class Routes(ModelRoutes):
    def __init__(self, settings: Settings, registry: Registry, metrics: Metrics) -> None:
        super().__init__(registry)
        self._settings, self._metrics = settings, metrics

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
                self.operate,
                methods=["POST"],
            )

    def live(self) -> Reply:
        return json_reply({"status": "UP"})

    def ready(self) -> Reply:
        return self.live() if self._registry.is_ready() else json_reply({"status": "DOWN"}, 503)

    def metrics(self) -> Reply:
        return sized_reply(self._metrics.exposition(), 200, CONTENT_TYPE_PLAIN_0_0_4)

    def models(self) -> Reply:
        return json_reply({"models": [_summary(*item) for item in self._registry.served.items()]})

    def card(self, name: str) -> Reply:
        return json_reply(self._model().card())

    def pin(self, exchange: Exchange) -> int | None:
        if not (query := exchange.environ.get("QUERY_STRING")):
            return None
        # A misspelt pin must not be answered by the default version.
        match parse_qsl(query, keep_blank_values=True):
            case [("version", version)] if is_version(version):
                return int(version)
        raise Problem(400, "INVALID_QUERY", "The only query parameter is version, a whole number.")

    def operate(self, name: str) -> Reply:
        self._model()
        return only_reply(self.answer_each([request.environ[EXCHANGE]]))

    def answer_each(self, exchanges: Sequence[Exchange]) -> Results:
        operation = _BY_ENDPOINT[exchanges[0].endpoint]
        limit = BodyLimit.of(self._settings, batch=operation.lane == "batch")

        def read(exchange: Exchange) -> Any:
            text, model = read_json_text(exchange, limit), exchange.model
            plain = model and model.read_plain(operation.path, text)
            return plain or parse_json(text, limit)

        def answer(model: Model, bodies: list[Any]) -> Results:
            answers = model.answer_each(operation.path, bodies)
            return [a if isinstance(a, Exception) else json_reply(a) for a in answers]

        return answer_together(exchanges, read, answer)


def _summary(name: str, served: Served) -> dict[str, Any]:
    summary: dict[str, Any] = {"name": name}
    if served.default:
        summary |= {"version": served.default.version, "device": served.default.device}
    if served.fault:
        summary["reason"] = served.fault
    summary["versions"] = [
        {"version": status.version, "state": status.state, "reason": status.reason}
        for status in served.statuses.values()
    ]
    return summary
