"""The scoring core under every route: checked patients in, risks out."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ..patients.encoder import Encoder, Patient
from ..patients.rows import checked_rows
from ..schemas.errors import Refusal
from ..schemas.manifest import Manifest
from ..schemas.requests import BATCH_PATIENT, Limits, request_or_refusal
from .runtime.engine import Engine

Json = dict[str, Any]


class Observer:
    """Told what a predictor does. The service's subclass turns that into metrics."""

    def stage(self, name: str, seconds: float) -> None: ...

    def predicted(
        self, rows: np.ndarray, imputed: np.ndarray, risks: np.ndarray, requests: int
    ) -> None:
        """The rows came in one request, or in one each."""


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
        warnings = self.encoder.warnings(np.array([patient.row for patient in patients]))
        return [
            {"imputed": self._imputed(patient) if patient.imputed else [], "warnings": own}
            for patient, own in zip(patients, warnings, strict=True)
        ]

    def _imputed(self, patient: Patient) -> list[Json]:
        features = self.spec.features
        return [
            {"feature": features[i].name, "source": source} | features[i].typed(patient.row[i])
            for i, source in sorted(patient.imputed.items())
        ]

    def predictions(self, patients: Sequence[Patient], risks: np.ndarray) -> list[Json]:
        names, thresholds = [outcome.name for outcome in self.spec.outcomes], self.thresholds
        return [
            {
                "outcomes": [
                    {"name": name, "risk": risk, "threshold": limit, "highRisk": risk >= limit}
                    for name, limit, risk in zip(names, thresholds, own_risks, strict=True)
                ],
                **caveats,
            }
            for own_risks, caveats in zip(risks.tolist(), self.caveats(patients), strict=True)
        ]

    def predict_each(
        self, requests: Sequence[Mapping[str, Any] | Refusal], one_request: bool = False
    ) -> list[Json | Refusal]:
        """In one call of the network."""
        entries = self._patients(requests)
        patients, predictions = [entry for entry in entries if isinstance(entry, Patient)], iter([])
        if patients:
            rows = np.array([patient.row for patient in patients])
            imputed = np.zeros(rows.shape, bool)
            for position, patient in enumerate(patients):
                if patient.imputed:
                    imputed[position, list(patient.imputed)] = True
            risks = self.risks(rows)
            self.observer.predicted(rows, imputed, risks, 1 if one_request else len(rows))
            predictions = iter(self.predictions(patients, risks))
        return [next(predictions) if isinstance(entry, Patient) else entry for entry in entries]

    def predict_rows(self, rows: np.ndarray, requests: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Risks and filled rows, for encoded rows with NaN for gaps. One bad row refuses all."""
        filled = self.encoder.imputer.fill(checked_rows(self.encoder, rows))
        risks = self.risks(filled)
        self.observer.predicted(filled, np.isnan(rows), risks, requests)
        return risks, filled

    def predict_batch(self, request: Json) -> Json:
        errors, units = [], request.get("units", {})
        self.encoder.factors(units, "units", errors, {})
        if errors:
            raise Refusal(errors)
        entries = [self._batch_entry(raw, units) for raw in request["patients"]]
        results = self.predict_each(entries, one_request=True)
        return {
            "results": [
                _echoed_id(raw)
                | ({"errors": found.errors} if isinstance(found, Refusal) else found)
                for raw, found in zip(request["patients"], results, strict=True)
            ]
        }

    def _batch_entry(self, raw: Any, units: Json) -> Json | Refusal:
        entry = request_or_refusal(BATCH_PATIENT, raw, self.limits)
        if isinstance(entry, Refusal) or not units:
            return entry
        stated = {name: unit for name, unit in entry.get("units", {}).items() if unit is not None}
        return entry | {"units": units | stated}


def _echoed_id(raw: Any) -> Json:
    given = raw.get("id") if isinstance(raw, dict) else None
    return {"id": str(given)} if type(given) in (str, int) else {}
