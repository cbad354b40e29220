"""A random forest, as a second opinion beside the networks. It teaches, and is never exported."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from ..patients.imputer import Imputer
from ..schemas.cohort import Cohort
from .calibration import logit

_TREES = 80
_MOST_ROWS_A_TREE = 10_000
# A leaf with no event would give a risk of 0, so each risk moves this far to the event rate.
_SHRINKAGE = 0.05


class Forest:
    """One forest for all outcomes, so that the rare ones borrow the splits of the others."""

    def __init__(self, filled: Cohort, imputer: Imputer, seed: int) -> None:
        self._imputer = imputer
        totals = filled.weights.sum(axis=0)
        self._rates = ((filled.weights * filled.labels).sum(axis=0) + 0.5) / (totals + 1)
        self._spreads = np.sqrt(self._rates * (1 - self._rates))
        # Weighted residuals average to the risk less the rate, also where labels are unknown.
        residuals = (filled.labels - self._rates) * filled.weights / (totals / len(filled))
        self._trees = RandomForestRegressor(
            _TREES,
            min_samples_leaf=max(5, len(filled) // 1000),
            max_features=0.15,
            max_samples=min(len(filled), _MOST_ROWS_A_TREE),
            random_state=seed,
        ).fit(self._inputs(filled.rows), (residuals / self._spreads).squeeze())

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        """Categories come as flags, and as indices too, since many are listed in order."""
        features, design = self._imputer.features, self._imputer.design
        is_input = np.array([not feature.randomised for feature in features])
        is_category = np.array([feature.is_categorical for feature in features])
        scores_and_flags = design.of(rows)[:, is_input[design.feature_of_column]]
        return np.hstack([scores_and_flags, rows[:, is_input & is_category]])

    def logits(self, rows: np.ndarray) -> np.ndarray:
        residuals = self._trees.predict(self._inputs(rows)).reshape(len(rows), -1) * self._spreads
        lowest, highest = self._rates * _SHRINKAGE, 1 - (1 - self._rates) * _SHRINKAGE
        risks = (self._rates + residuals * (1 - _SHRINKAGE)).clip(lowest, highest)
        return logit(risks)
