"""The lines of a prediction: its outcomes, what was not measured, and its warnings."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..patients.encoder import Encoder, Patient
from ..patients.likeliest import Likeliest
from ..schemas.features import Feature
from ..schemas.manifest import Manifest

Json = dict[str, Any]


class Answers:
    def __init__(self, manifest: Manifest, encoder: Encoder, likeliest: Likeliest) -> None:
        self._encoder, self._likeliest = encoder, likeliest
        self._features = manifest.spec.features
        self._names = [outcome.name for outcome in manifest.spec.outcomes]
        self._thresholds: list[float] = manifest.thresholds.tolist()
        # A likeliest value is a category or a quantile, so few lines are ever built.
        self._gap_line = cache(partial(_imputed_line, self._features, "MODEL"))

    def of_rows(self, rows: np.ndarray, risks: np.ndarray) -> list[Json]:
        """For patients with no history."""
        by_outcome = [
            [
                {"name": name, "risk": risk, "threshold": threshold, "highRisk": risk >= threshold}
                for risk in own
            ]
            for name, threshold, own in zip(
                self._names, self._thresholds, risks.T.tolist(), strict=True
            )
        ]
        by_patient = map(list, zip(*by_outcome, strict=True))
        return [
            {"outcomes": outcomes, "imputed": imputed, "warnings": warnings}
            for outcomes, imputed, warnings in zip(by_patient, *self._caveats(rows), strict=True)
        ]

    def of_patients(
        self, patients: Sequence[Patient], rows: np.ndarray, risks: np.ndarray
    ) -> list[Json]:
        answers = self.of_rows(rows, risks)
        for patient, answer in zip(patients, answers, strict=True):
            self._add_history(patient, answer)
        return answers

    def of_patient(self, patient: Patient, risks: np.ndarray) -> Json:
        return self.of_patients([patient], patient.row[None], risks[None])[0]

    def caveats(self, patient: Patient) -> Json:
        """What was derived, not measured, or not covered by training."""
        (imputed,), (warnings,) = self._caveats(patient.row[None])
        answer = {"imputed": imputed, "warnings": warnings}
        self._add_history(patient, answer)
        return answer

    def _caveats(self, rows: np.ndarray) -> tuple[list[list[Json]], list[list[Any]]]:
        """Each row's gaps, and its warnings."""
        gaps, warnings = np.isnan(rows), self._encoder.warnings(rows)
        if not np.count_nonzero(gaps):
            return [[] for _ in range(len(rows))], warnings
        imputed, completeness = self._list_gaps(rows, gaps), self._encoder.completeness
        for row in completeness.thin(gaps).nonzero()[0].tolist():
            warnings[row].append(completeness.warning(len(imputed[row])))
        return imputed, warnings

    def _list_gaps(self, rows: np.ndarray, gaps: np.ndarray) -> list[list[Json]]:
        positions, indices = gaps.nonzero()
        values = self._likeliest.values(rows, gaps)[gaps].tolist()
        lines = list(map(dict.copy, map(self._gap_line, indices.tolist(), values, strict=True)))
        ends = positions.searchsorted(np.arange(len(rows) + 1)).tolist()
        return [lines[start:end] for start, end in pairwise(ends)]

    def _add_history(self, patient: Patient, answer: Json) -> None:
        if patient.carried:
            answer["imputed"] += [
                _imputed_line(self._features, "HISTORY", index, patient.row.item(index))
                for index in patient.carried
            ]
            answer["imputed"].sort(key=lambda line: self._encoder.index[line["feature"]])
        if derivations := self._encoder.history.derivations:
            features = self._features
            answer["derived"] = [
                {"feature": features[index].name} | features[index].typed(patient.row.item(index))
                for index in derivations
                if not patient.lacks(index)
            ]


def _imputed_line(features: Sequence[Feature], source: str, index: int, value: float) -> Json:
    return {"feature": features[index].name, "source": source} | features[index].typed(value)
