"""Discrimination and calibration, with intervals from resampling patients."""

from collections.abc import Sequence

import numpy as np

from ..models.calibration import LOW_EVIDENCE_EVENTS, logistic_regression
from ..schemas.cohort import Cohort
from ..schemas.manifest import Estimate, OutcomeMetrics
from ..schemas.outcomes import Outcome
from ..schemas.spec import Spec

RESAMPLES = 200


class Scorer:
    """One outcome's predictions, sorted once, so that a resample is only a change of weights."""

    def __init__(self, risks: np.ndarray, labels: np.ndarray, threshold: float) -> None:
        self._risks, self._labels, self._flagged = risks, labels, risks >= threshold
        self._rank = np.unique(-risks, return_inverse=True)[1]
        bounded = risks.clip(1e-7, 1 - 1e-7)
        self._logits = np.log(bounded / (1 - bounded))
        self._design = np.column_stack([self._logits, np.ones(len(risks))])

    def __call__(self, weights: np.ndarray) -> dict[str, float]:
        events, others = weights * self._labels, weights * (1 - self._labels)
        events_at, others_at = np.bincount(self._rank, events), np.bincount(self._rank, others)
        found, raised = events_at.cumsum(), (events_at + others_at).cumsum()
        change, _ = logistic_regression(self._design, self._labels, weights, 1e-6, self._logits)
        hits = events[self._flagged].sum()
        return {
            "auc": others_at @ (found - events_at / 2) / (events.sum() * others.sum()),
            "average_precision": events_at @ (found / raised.clip(1e-12)) / events.sum(),
            "brier_score": weights @ (self._risks - self._labels) ** 2 / weights.sum(),
            "calibration_slope": 1 + change[0],
            "sensitivity": hits / events.sum(),
            "specificity": others[~self._flagged].sum() / others.sum(),
            "precision": hits / max(weights[self._flagged].sum(), 1e-12),
        }


def threshold_for(risks: np.ndarray, events: np.ndarray, sensitivity: float) -> float:
    """The highest risk that still flags this share of the events, given as weights."""
    exact = -np.quantile(-risks, sensitivity, weights=events, method="inverted_cdf")
    # Rounded down to three digits: easy to quote, and no longer one patient's risk.
    scale = 10.0 ** (2 - np.floor(np.log10(exact)))
    return float(np.floor(exact * scale) / scale)


def thresholds_for(risks: np.ndarray, cohort: Cohort, spec: Spec) -> np.ndarray:
    columns = zip(spec.outcomes, risks.T, (cohort.weights * cohort.labels).T, strict=True)
    target = spec.training.target_sensitivity
    return np.array(
        [
            threshold_for(own, events, target) if outcome.threshold is None else outcome.threshold
            for outcome, own, events in columns
        ]
    )


def measure(
    risks: np.ndarray, cohort: Cohort, outcomes: Sequence[Outcome], thresholds: np.ndarray
) -> tuple[OutcomeMetrics, ...]:
    distinct, patients = np.unique(cohort.patients, return_inverse=True)
    measured = []
    for index, (outcome, events) in enumerate(zip(outcomes, cohort.events.tolist(), strict=True)):
        labels, weights = cohort.labels[:, index], cohort.weights[:, index]
        score, rng = Scorer(risks[:, index], labels, thresholds[index]), np.random.default_rng(0)
        resampled = []
        while len(resampled) < RESAMPLES:
            drawn = rng.integers(len(distinct), size=len(distinct))
            again = weights * np.bincount(drawn, minlength=len(distinct))[patients]
            if again @ labels and again @ (1 - labels):
                resampled.append(score(again))
        estimates = {
            name: Estimate(
                *_rounded(value, *np.quantile([r[name] for r in resampled], [0.025, 0.975]))
            )
            for name, value in score(weights).items()
        }
        rate, mean_risk = _rounded(np.average(labels, weights=weights), risks[:, index].mean())
        known = len(np.unique(patients[weights > 0]))
        low_evidence = events < LOW_EVIDENCE_EVENTS
        measured.append(
            OutcomeMetrics(outcome.name, known, events, low_evidence, rate, mean_risk, **estimates)
        )
    return tuple(measured)


def _rounded(*values: float) -> list[float]:
    return [round(float(value), 4) for value in values]
