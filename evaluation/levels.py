"""Observed against expected events within the levels of the most important features."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from ..models.calibration import design_effects
from ..models.imputation import MIN_CELL
from ..schemas.cohort import Cohort
from ..schemas.features import Feature
from ..schemas.manifest import LevelCheck

_CHECKED_FEATURES = 5
_FIFTHS = [0.2, 0.4, 0.6, 0.8]
# With fewer events expected, a deviation in standard errors means little.
_LEAST_VARIANCE = 2


def _levels(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Boolean [levels, rows]: each category, or each fifth of the measured numbers."""
    if not feature.is_categorical and not np.isnan(values).all():
        bands = np.searchsorted(np.nanquantile(values, _FIFTHS), values)
        values = np.where(np.isnan(values), np.nan, bands)
    members = values == np.unique(values)[:, None]
    return members[members.sum(axis=1) >= MIN_CELL]


def check_levels(
    risks: np.ndarray, cohort: Cohort, features: Sequence[Feature], importances: np.ndarray
) -> list[tuple[LevelCheck, ...]]:
    """For each outcome, a check of each important feature."""
    residuals = cohort.weights * (cohort.labels - risks)
    variances = cohort.weights * risks * (1 - risks) * design_effects(cohort)
    deviations, count = {}, 0
    for index in np.argsort(-importances, kind="stable")[:_CHECKED_FEATURES]:
        members = _levels(features[index], cohort.rows[:, index])
        variance = members @ variances
        telling = variance >= _LEAST_VARIANCE
        sizes = np.abs(members @ residuals) / np.sqrt(variance.clip(_LEAST_VARIANCE)) * telling
        deviations[features[index].name] = sizes.max(axis=0, initial=0)
        count += int(telling.sum())
    # A calibrated model stays under this in all its levels at once, 19 times in 20.
    limit = round(NormalDist().inv_cdf(1 - 0.025 / max(count, 1)), 2)
    return [
        tuple(LevelCheck(name, round(own.item(i), 2), limit) for name, own in deviations.items())
        for i in range(risks.shape[1])
    ]
