"""Discrimination and calibration, with intervals from resampling patients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..models.calibration import LOW_EVIDENCE_EVENTS, logistic_regression, logit
from ..schemas.cohort import Cohort
from ..schemas.manifest import Estimate, OutcomeMetrics
from ..schemas.outcomes import Outcome
from ..schemas.spec import Spec

RESAMPLES = 200


class Ranking:
    """Scores sorted once, so that a resample is only a change of weights."""

    def __init__(self, scores: np.ndarray) -> None:
        self._rank = np.unique(-scores, return_inverse=True)[1]

    def auc(self, events: np.ndarray, others: np.ndarray) -> float:
        events_at, others_at = np.bincount(self._rank, events), np.bincount(self._rank, others)
        return others_at @ (events_at.cumsum() - events_at / 2) / (events.sum() * others.sum())

    def average_precision(self, events: np.ndarray, others: np.ndarray) -> float:
        events_at, raised = (
            np.bincount(self._rank, events),
            np.bincount(self._rank, events + others),
        )
        return events_at @ (events_at.cumsum() / raised.cumsum().clip(1e-12)) / events.sum()


class Scorer:
    """One outcome's predictions, measured under any weights."""

    def __init__(self, risks: np.ndarray, labels: np.ndarray, threshold: float) -> None:
        self._risks, self._labels, self._flagged = risks, labels, risks >= threshold
        self._ranking = Ranking(risks)
        self._logits = logit(risks)
        self._design = np.column_stack([self._logits, np.ones(len(risks))])

    def __call__(self, weights: np.ndarray) -> dict[str, Any]:
        events, others = weights * self._labels, weights * (1 - self._labels)
        change, _ = logistic_regression(self._design, self._labels, weights, 1e-6, self._logits)
        hits, cleared, flagged = (
            events @ self._flagged,
            others @ ~self._flagged,
            weights @ self._flagged,
        )
        return {
            "auc": self._ranking.auc(events, others),
            "average_precision": self._ranking.average_precision(events, others),
            "brier_score": weights @ (self._risks - self._labels) ** 2 / weights.sum(),
            "calibration_slope": 1 + change[0],
            "sensitivity": hits / events.sum(),
            "specificity": cleared / others.sum(),
            "precision": hits / max(flagged, 1e-12),
            "f1": 2 * hits / (flagged + events.sum()),
            "accuracy": (hits + cleared) / weights.sum(),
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


def estimates(
    score: Callable[[np.ndarray], dict[str, float]], cohort: Cohort, outcome: int
) -> dict[str, Estimate]:
    """Each figure that `score` gives for row weights. Every call draws the same resamples."""
    distinct, patients = np.unique(cohort.patients, return_inverse=True)
    labels, weights = cohort.labels[:, outcome], cohort.weights[:, outcome]
    rng, resampled = np.random.default_rng(0), []
    while len(resampled) < RESAMPLES:
        drawn = rng.integers(len(distinct), size=len(distinct))
        again = weights * np.bincount(drawn, minlength=len(distinct))[patients]
        if again @ labels and again @ (1 - labels):
            resampled.append(score(again))
    return {
        name: Estimate(*_rounded(value, *np.quantile([r[name] for r in resampled], [0.025, 0.975])))
        for name, value in score(weights).items()
    }


def auc_of(risks: np.ndarray, cohort: Cohort, outcome: int) -> Estimate:
    ranking, labels = Ranking(risks), cohort.labels[:, outcome]
    return estimates(
        lambda weights: {"auc": ranking.auc(weights * labels, weights * (1 - labels))},
        cohort,
        outcome,
    )["auc"]


def calibration_in_the_large(
    risks: np.ndarray, cohort: Cohort, outcome: int
) -> dict[str, Estimate]:
    """Whether risks are too high or too low overall, as a ratio and in log odds."""
    labels, logits, ones = cohort.labels[:, outcome], logit(risks), np.ones((len(risks), 1))

    def score(weights: np.ndarray) -> dict[str, float]:
        (intercept,), _ = logistic_regression(ones, labels, weights, 1e-6, logits)
        return {
            "observed_over_expected": float(weights @ labels / (weights @ risks)),
            "calibration_intercept": intercept,
        }

    return estimates(score, cohort, outcome)


def score_all(
    risks: np.ndarray, thresholds: np.ndarray, cohort: Cohort, outcome: int
) -> dict[str, Estimate]:
    """Means over repeats: `risks` is [repeats, rows], with a threshold for each."""
    scorers = [
        Scorer(own, cohort.labels[:, outcome], t) for own, t in zip(risks, thresholds, strict=True)
    ]

    def mean(weights: np.ndarray) -> dict[str, float]:
        scores = [scorer(weights) for scorer in scorers]
        return {name: sum(own[name] for own in scores) / len(scores) for name in scores[0]}

    return estimates(mean, cohort, outcome)


def measure(
    risks: np.ndarray, cohort: Cohort, outcomes: Sequence[Outcome], thresholds: np.ndarray
) -> tuple[OutcomeMetrics, ...]:
    measured = []
    for index, (outcome, events) in enumerate(zip(outcomes, cohort.events.tolist(), strict=True)):
        labels, weights = cohort.labels[:, index], cohort.weights[:, index]
        found: dict[str, Any] = score_all(risks[None, :, index], thresholds[[index]], cohort, index)
        rate, mean_risk = _rounded(
            *(np.average(v, weights=weights) for v in (labels, risks[:, index]))
        )
        known = len(np.unique(cohort.patients[weights > 0]))
        low_evidence = events < LOW_EVIDENCE_EVENTS
        measured.append(
            OutcomeMetrics(outcome.name, known, events, low_evidence, rate, mean_risk, **found)
        )
    return tuple(measured)


def _rounded(*values: float) -> list[float]:
    return [round(float(value), 4) for value in values]
