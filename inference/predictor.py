"""The scoring core under every route: checked patients in, risks out."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..patients.encoder import Encoder, Patient, Request
from ..patients.likeliest import Likeliest
from ..patients.plain_requests import PlainBatch, PlainRequests
from ..patients.rows import RowChecker
from ..schemas.errors import Refusal, nearest, quote
from ..schemas.manifest import Manifest
from ..schemas.requests import BATCH_PATIENT, MAX_ID_LENGTH, Limits, request_or_refusal
from .answers import Answers
from .averaging import averaged, draw_counts
from .runtime.engine import Engine

if TYPE_CHECKING:
    from .runtime.split_network import SplitNetwork

Json = dict[str, Any]
# After these, each refused patient gets only its first: an answer must not dwarf its request.
_MOST_ERRORS_A_BATCH = 500


class Observer:
    """Told what a predictor does. The service's subclass turns that into metrics."""

    def stage(self, name: str, seconds: float) -> None: ...

    def queued(self, seconds: Sequence[float]) -> None:
        """How long each of the requests that ran together had waited."""

    def predicted(
        self, rows: np.ndarray, imputed: np.ndarray, risks: np.ndarray, requests: int
    ) -> None:
        """The rows came in one request, or in one each."""


class Predictor:
    def __init__(
        self,
        manifest: Manifest,
        engine: Engine,
        limits: Limits,
        split_network: SplitNetwork | None = None,
    ) -> None:
        self.manifest, self.spec, self.limits = manifest, manifest.spec, limits
        self.engine, self.split_network = engine, split_network
        self.encoder = Encoder(manifest)
        self.likeliest = Likeliest(self.encoder.imputer)
        # How many passes recent patients took each, for scheduling alone.
        self.recent_passes = 1.0
        self.answers = Answers(manifest, self.encoder, self.likeliest)
        self._row_checker = RowChecker(self.encoder)
        self.plain_requests = None
        if not self.encoder.history.derivations:
            self.plain_requests = PlainRequests(self.spec.features, limits.max_patients)
        self.observer = Observer()
        self.thresholds: list[float] = manifest.thresholds.tolist()

    def patient(self, request: Mapping[str, Any]) -> Patient:
        (result,) = self._patients([request])
        if isinstance(result, Refusal):
            raise result
        return result

    def _patients(self, requests: Sequence[Request]) -> list[Patient | Refusal]:
        start = perf_counter()
        patients = self.encoder.patients(requests)
        self.observer.stage("encoding", perf_counter() - start)
        return patients

    def outcome_index(self, name: str) -> int:
        names = [outcome.name for outcome in self.spec.outcomes]
        if name not in names:
            hint = f"The nearest is {nearest(name, names)}."
            message = f"This model has no outcome {quote(name)}. {hint}"
            raise Refusal.of("outcome", "UNKNOWN_OUTCOME", message)
        return names.index(name)

    def risks(self, rows: np.ndarray) -> np.ndarray:
        """[rows, outcomes]: the expected risks, given what is not NaN."""
        start = perf_counter()
        if self.manifest.takes_gaps or not np.isnan(rows).any():
            risks = self.engine.risks(rows)
        else:
            imputer, own_gaps = self.encoder.imputer, self.manifest.own_gaps
            risks = averaged(self.engine.risks, imputer, rows, self._draw_counts(rows), own_gaps)
        self.observer.stage("inference", perf_counter() - start)
        return risks

    def _draw_counts(self, rows: np.ndarray) -> np.ndarray:
        return draw_counts(rows, self.manifest.importances, self.manifest.own_gaps)

    def _observed_risks(self, rows: np.ndarray, imputed: np.ndarray, requests: int) -> np.ndarray:
        """For real patients, as opposed to the rows of a scenario or a curve."""
        risks = self.risks(rows)
        self.observer.predicted(rows, imputed, risks, requests)
        if not self.manifest.takes_gaps and len(rows):
            passes = self._draw_counts(rows).mean() if imputed.any() else 1
            self.recent_passes += (passes - self.recent_passes) / 4
        return risks

    def predict_each(
        self, requests: Sequence[Request], one_request: bool = False
    ) -> list[Json | Refusal]:
        """In one call of the network."""
        entries = self._patients(requests)
        patients, predictions = [entry for entry in entries if isinstance(entry, Patient)], iter([])
        if patients:
            rows = np.array([patient.row for patient in patients])
            imputed = np.isnan(rows)
            for position, patient in enumerate(patients):
                if patient.carried:
                    imputed[position, list(patient.carried)] = True
            risks = self._observed_risks(rows, imputed, 1 if one_request else len(rows))
            predictions = iter(self.answers.of_patients(patients, rows, risks))
        return [next(predictions) if isinstance(entry, Patient) else entry for entry in entries]

    def predict_rows(self, rows: np.ndarray, requests: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Risks and checked rows, for encoded rows with NaN for gaps. One bad row refuses all."""
        rows = self._row_checker.checked(rows)
        return self._observed_risks(rows, np.isnan(rows), requests), rows

    def predict_batch(self, request: Json) -> Json:
        errors, units = [], request.get("units", {})
        self.encoder.named_inputs.units(units, "units", errors, {})
        if errors:
            raise Refusal(errors)
        entries = [self._batch_entry(raw, units) for raw in request["patients"]]
        results = self.predict_each(entries, one_request=True)
        return _batch_answer(list(map(_echoed_id, request["patients"])), results)

    def predict_plain_batch(self, batch: PlainBatch) -> Json:
        refusals = self.encoder.refusals(batch.rows)
        rows = np.delete(batch.rows, list(refusals), axis=0) if refusals else batch.rows
        results: list[Any] = []
        if len(rows):
            results = self.answers.of_rows(rows, self._observed_risks(rows, np.isnan(rows), 1))
        for position in sorted(refusals):
            results.insert(position, Refusal(refusals[position]))
        return _batch_answer(batch.ids, results)

    def _batch_entry(self, raw: Any, units: Json) -> Json | Refusal:
        entry = request_or_refusal(BATCH_PATIENT, raw, self.limits)
        if isinstance(entry, Refusal) or not units:
            return entry
        stated = {name: unit for name, unit in entry.get("units", {}).items() if unit is not None}
        return entry | {"units": units | stated}


def _batch_answer(ids: Sequence[str | None], results: Sequence[Json | Refusal]) -> Json:
    lines, errors_left = [], _MOST_ERRORS_A_BATCH
    for identifier, found in zip(ids, results, strict=True):
        if isinstance(found, Refusal):
            found = {"errors": found.errors[: max(1, errors_left)]}
            errors_left -= len(found["errors"])
        lines.append(found if identifier is None else {"id": identifier, **found})
    return {"results": lines}


def _echoed_id(raw: Any) -> str | None:
    given = raw.get("id") if isinstance(raw, dict) else None
    is_fit = type(given) in (str, int) and len(str(given)) <= MAX_ID_LENGTH
    return str(given) if is_fit else None
