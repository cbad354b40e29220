"""The scoring core under every route: checked patients in, risks out."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ..schemas.encoder import Encoder, Patient
from ..schemas.errors import Refusal
from ..schemas.manifest import Manifest
from ..schemas.requests import BATCH_PATIENT, Limits, load_request
from .engine import Engine

Json = dict[str, Any]


class Observer:
    """Told what a predictor does. The service's subclass turns that into metrics."""

    def stage(self, name: str, seconds: float) -> None: ...

    def predicted(self, patients: Sequence[Patient], risks: np.ndarray) -> None: ...


class Predictor:
    def __init__(self, manifest: Manifest, engine: Engine, limits: Limits) -> None:
        self.manifest, self.spec, self.engine, self.limits = manifest, manifest.spec, engine, limits
        self.encoder = Encoder(manifest)
        self.observer = Observer()
        self.thresholds: list[float] = manifest.thresholds.tolist()

    def patient(self, request: Mapping[str, Any]) -> Patient:
        (result,) = self._patients([request])
        if isinstance(result, Refusal):
            raise result
        return result

    def _patients(self, requests: Sequence[Mapping[str, Any] | Refusal]) -> list[Patient | Refusal]:
        start = perf_counter()
        patients = self.encoder.patients(requests)
        self.observer.stage("encoding", perf_counter() - start)
        return patients

    def risks(self, rows: np.ndarray) -> np.ndarray:
        start = perf_counter()
        risks = self.engine.risks(rows)
        self.observer.stage("inference", perf_counter() - start)
        return risks

    def caveats(self, patients: Sequence[Patient]) -> list[Json]:
        """For each patient, what was filled in and what training did not cover."""
        features = self.spec.features
        warnings = self.encoder.warnings(np.array([patient.row for patient in patients]))
        return [
            {
                "imputed": [
                    {"feature": features[i].name, "source": source}
                    | features[i].typed(patient.row[i])
                    for i, source in sorted(patient.imputed.items())
                ],
                "warnings": own_warnings,
            }
            for patient, own_warnings in zip(patients, warnings, strict=True)
        ]

    def predictions(self, patients: Sequence[Patient], risks: np.ndarray) -> list[Json]:
        outcomes = list(zip(self.spec.outcomes, self.thresholds, strict=True))
        return [
            {
                "outcomes": [
                    {"name": o.name, "risk": risk, "threshold": limit, "highRisk": risk >= limit}
                    for (o, limit), risk in zip(outcomes, own_risks, strict=True)
                ]
            }
            | caveats
            for own_risks, caveats in zip(risks.tolist(), self.caveats(patients), strict=True)
        ]

    def _predict_all(self, patients: Sequence[Patient]) -> list[Json]:
        risks = self.risks(np.array([patient.row for patient in patients]))
        self.observer.predicted(patients, risks)
        return self.predictions(patients, risks)

    def predict(self, request: Json) -> Json:
        return self._predict_all([self.patient(request)])[0]

    def predict_batch(self, request: Json) -> Json:
        errors, units = [], request.get("units", {})
        self.encoder.factors(units, "units", errors, {})
        if errors:
            raise Refusal(errors)
        entries = self._patients([self._batch_entry(raw, units) for raw in request["patients"]])
        patients = [entry for entry in entries if isinstance(entry, Patient)]
        predictions = iter(self._predict_all(patients) if patients else [])
        return {
            "results": [
                _echoed_id(raw)
                | (next(predictions) if isinstance(entry, Patient) else {"errors": entry.errors})
                for raw, entry in zip(request["patients"], entries, strict=True)
            ]
        }

    def _batch_entry(self, raw: Any, units: Json) -> Json | Refusal:
        try:
            entry = load_request(BATCH_PATIENT, raw, self.limits)
        except Refusal as refusal:
            return refusal
        stated = {name: unit for name, unit in entry.get("units", {}).items() if unit is not None}
        return entry | {"units": units | stated}


def _echoed_id(raw: Any) -> Json:
    given = raw.get("id") if isinstance(raw, dict) else None
    return {"id": str(given)} if type(given) in (str, int) else {}
