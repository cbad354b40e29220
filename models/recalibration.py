"""Correcting a published model's risks on new rows, as far as their events bear it out."""

from collections.abc import Sequence
from enum import Enum

import numpy as np

from ..schemas.cohort import Cohort
from .calibration import (
    LOW_EVIDENCE_EVENTS,
    MIN_SLOPE,
    SLOPE_PRECISION,
    TERM_PRECISION,
    design_effects,
    logistic_regression,
)

# With fewer, the intercept's 95% interval spans more than a factor of two in odds.
EVENTS_FOR_INTERCEPT = 30
_STANDARD_ERRORS = 1.96


class Extent(Enum):
    TOO_FEW = f"unchanged, since a correction needs {EVENTS_FOR_INTERCEPT} with and without it"
    NOT_OFF = "unchanged, since these rows do not show its risks to be off"
    INTERCEPT = f"a new intercept only, since a slope and threshold need {LOW_EVIDENCE_EVENTS}"
    FULL = "a new intercept, slope and threshold"

    @property
    def corrects(self) -> bool:
        return self in (Extent.INTERCEPT, Extent.FULL)


def _fit(
    logits: np.ndarray, arm_logits: np.ndarray, cohort: Cohort, outcome: int, with_slope: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The intercept and, if asked for, the change in slope; and their covariance."""
    own, terms = logits[:, outcome], 1 + with_slope
    return logistic_regression(
        np.column_stack([np.ones(len(own)), own])[:, :terms],
        cohort.labels[:, outcome],
        cohort.weights[:, outcome],
        np.array([TERM_PRECISION, SLOPE_PRECISION])[:terms],
        offset=own + arm_logits[:, outcome],
    )


def choose_extents(logits: np.ndarray, arm_logits: np.ndarray, cohort: Cohort) -> list[Extent]:
    """For each outcome. `logits` are without `arm_logits`, the randomised arms' terms."""

    def is_off(outcome: int, with_slope: bool) -> bool:
        coefficients, covariance = _fit(logits, arm_logits, cohort, outcome, with_slope)
        variance = covariance[-1, -1] * design_effects(cohort)[outcome]
        return abs(coefficients[-1]) > _STANDARD_ERRORS * np.sqrt(variance)

    extents = []
    for outcome, evidence in enumerate(cohort.evidence):
        if evidence < EVENTS_FOR_INTERCEPT:
            extents.append(Extent.TOO_FEW)
        elif evidence < LOW_EVIDENCE_EVENTS:
            extents.append(Extent.INTERCEPT if is_off(outcome, False) else Extent.NOT_OFF)
        elif is_off(outcome, False) or is_off(outcome, True):
            extents.append(Extent.FULL)
        else:
            extents.append(Extent.NOT_OFF)
    return extents


def fit_correction(
    logits: np.ndarray, arm_logits: np.ndarray, cohort: Cohort, extents: Sequence[Extent]
) -> tuple[np.ndarray, np.ndarray]:
    """Each outcome's slope and intercept."""
    slopes, intercepts = np.ones(len(extents)), np.zeros(len(extents))
    for outcome, extent in enumerate(extents):
        if extent is Extent.FULL:
            (_, change), _ = _fit(logits, arm_logits, cohort, outcome, True)
            slopes[outcome] = max(1 + change, MIN_SLOPE)
        if extent.corrects:
            (intercepts[outcome],), _ = _fit(logits * slopes, arm_logits, cohort, outcome, False)
    return slopes, intercepts
