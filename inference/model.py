"""A loaded bundle: the object behind the routes, and what `acsrisk.load` returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from marshmallow import Schema

from ..schemas import requests
from ..schemas.requests import Limits, load_request
from .attributions import attributions
from .bundle import Bundle
from .card import model_card
from .dependence import dependence
from .devices import Runtime
from .engine import open_engine
from .predictor import Json, Predictor
from .scenarios import scenarios

_OPERATIONS: dict[str, tuple[Schema, Callable[[Predictor, Json], Json]]] = {
    "predictions": (requests.PREDICTION, Predictor.predict),
    "predictions/batch": (requests.BATCH, Predictor.predict_batch),
    "scenarios": (requests.SCENARIOS, scenarios),
    "attributions": (requests.ATTRIBUTIONS, attributions),
    "dependence": (requests.DEPENDENCE, dependence),
}


class Model:
    """Methods take and return what the HTTP routes do, and raise `Refusal` in place of a 422.

    Keyword arguments are the other members of the request's body, such as `units` and `history`.
    One model may be used from many threads.
    """

    def __init__(
        self, bundle: Bundle, name: str, version: int, runtime: Runtime, limits: Limits
    ) -> None:
        self.name, self.version, self.digest = name, version, bundle.digest
        engine = open_engine(bundle.manifest, bundle.weights, runtime)
        self.device, self.engine = engine.device, engine.name
        self.predictor = Predictor(bundle.manifest, engine, limits)

    def _identity(self) -> Json:
        return {"model": {"name": self.name, "version": self.version, "digest": self.digest}}

    def answer(self, operation: str, body: Any) -> Json:
        """The answer of a POST route, named by the end of its path."""
        schema, work = _OPERATIONS[operation]
        request = load_request(schema, body, self.predictor.limits)
        return self._identity() | work(self.predictor, request)

    def card(self) -> Json:
        served = {"name": self.name, "device": self.device, "engine": self.engine}
        return self._identity() | model_card(self.predictor.manifest) | served

    def predict(self, features: Mapping[str, Any], **members: Any) -> Json:
        return self.answer("predictions", {"features": features, **members})

    def predict_batch(self, patients: Sequence[Mapping[str, Any]], **members: Any) -> Json:
        return self.answer("predictions/batch", {"patients": list(patients), **members})

    def scenarios(self, features: Mapping[str, Any], **members: Any) -> Json:
        return self.answer("scenarios", {"features": features, **members})

    def attributions(self, features: Mapping[str, Any], **members: Any) -> Json:
        return self.answer("attributions", {"features": features, **members})

    def dependence(self, features: Mapping[str, Any], **members: Any) -> Json:
        return self.answer("dependence", {"features": features, **members})
