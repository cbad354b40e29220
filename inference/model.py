"""A loaded bundle: the object behind the routes, and what `acsrisk.load` returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from marshmallow import Schema

from ..patients.encoder import Patient
from ..patients.plain_requests import PlainBatch
from ..schemas import requests
from ..schemas.errors import Refusal
from ..schemas.manifest import REDUCED_FILE
from ..schemas.requests import Limits, request_or_refusal
from ..store.bundle import Bundle
from .attributions import attributions
from .card import model_card
from .dependence import dependence
from .predictor import Json, Predictor
from .runtime.devices import Runtime
from .runtime.selection import open_engine, open_split_network
from .scenarios import scenarios
from .uncertainty import uncertainty

_SECONDS_A_DRAW = 2e-5
_OPERATIONS: dict[str, tuple[Schema, Callable[[Predictor, Json], Json]]] = {
    "predictions/batch": (requests.BATCH, Predictor.predict_batch),
    "scenarios": (requests.SCENARIOS, scenarios),
    "attributions": (requests.ATTRIBUTIONS, attributions),
    "dependence": (requests.DEPENDENCE, dependence),
    "uncertainty": (requests.UNCERTAINTY, uncertainty),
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
        split_network = open_split_network(bundle.manifest, bundle.weights, engine)
        self.predictor = Predictor(bundle.manifest, engine, limits, split_network)

    @property
    def patient_seconds(self) -> float:
        """Roughly what a prediction takes, for scheduling."""
        passes = self.predictor.recent_passes
        return passes * self.predictor.engine.row_seconds + (passes - 1) * _SECONDS_A_DRAW

    def _identity(self) -> Json:
        return {"model": {"name": self.name, "version": self.version, "digest": self.digest}}

    def read_plain(self, operation: str, text: bytes | bytearray) -> Patient | PlainBatch | None:
        """A body for `answer`, straight from its JSON. None where that has to be parsed."""
        plain = self.predictor.plain_requests
        if plain and operation == "predictions":
            return plain.patient(text)
        return plain.batch(text) if plain and operation == "predictions/batch" else None

    def answer(self, operation: str, body: Any) -> Json:
        """The answer of a POST route, named by the end of its path."""
        (answer,) = self.answer_each(operation, [body])
        if isinstance(answer, Refusal):
            raise answer
        return answer

    def answer_each(self, operation: str, bodies: Sequence[Any]) -> list[Json | Refusal]:
        """The same for separate requests. Predictions share one call of the network."""
        predictor = self.predictor
        if operation == "predictions":
            loaded = [
                body
                if isinstance(body, Patient)
                else request_or_refusal(requests.PREDICTION, body, predictor.limits)
                for body in bodies
            ]
            answers = predictor.predict_each(loaded)
        else:
            answers = [self._work(operation, body) for body in bodies]
        return [a if isinstance(a, Refusal) else self._identity() | a for a in answers]

    def _work(self, operation: str, body: Any) -> Json | Refusal:
        if isinstance(body, PlainBatch):
            return self.predictor.predict_plain_batch(body)
        schema, work = _OPERATIONS[operation]
        request = request_or_refusal(schema, body, self.predictor.limits)
        if isinstance(request, Refusal):
            return request
        try:
            return work(self.predictor, request)
        except Refusal as refusal:
            return refusal

    def card(self) -> Json:
        served = {"name": self.name, "device": self.device, "engine": self.engine}
        reduced = self.predictor.engine.file == REDUCED_FILE
        return self._identity() | model_card(self.predictor.manifest, reduced) | served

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

    def uncertainty(self, features: Mapping[str, Any], **members: Any) -> Json:
        return self.answer("uncertainty", {"features": features, **members})
