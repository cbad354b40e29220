"""What a model responds to, averaged over patients so that none of them shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inference.shapley.coalitions import Game
from ..inference.shapley.estimator import solve
from ..models.imputation import MIN_CELL
from ..patients.imputer import Imputer
from ..schemas.features import Feature

_PATIENTS, _SUMMARISED_FEATURES, _TRACED_FEATURES = 90, 15, 6


@dataclass(frozen=True)
class Explainer:
    risks: Callable[[np.ndarray], np.ndarray]
    features: Sequence[Feature]
    imputer: Imputer
    rows: np.ndarray  # Filled.

    def explain(self, outcome: int) -> dict[str, Any]:
        rows = np.random.default_rng(0).permutation(self.rows)[:_PATIENTS]
        categorical = np.array([feature.is_categorical for feature in self.features])
        values = np.zeros(rows.shape)
        for row, own in zip(rows, values, strict=True):
            game = Game(
                lambda r: self.risks(r)[:, outcome], row, self.imputer.typical[None], categorical
            )
            own[game.players] = solve(game).contributions
        sizes = np.abs(values).mean(axis=0)
        ranked = np.argsort(-sizes).tolist()
        return {
            "explainedPatients": len(rows),
            "shap": [
                self._named(index)
                | {"meanAbsolute": sizes[index]}
                | self._direction(index, rows[:, index], values[:, index])
                for index in ranked[:_SUMMARISED_FEATURES]
            ],
            "dependence": [self._dependence(i, rows, outcome) for i in ranked[:_TRACED_FEATURES]],
        }

    def _named(self, index: int) -> dict[str, Any]:
        feature = self.features[index]
        return {"feature": feature.name, "label": feature.label or feature.name}

    def _direction(self, index: int, values: np.ndarray, contributions: np.ndarray) -> dict:
        """The mean contribution among patients above and below the typical value."""
        typical = self.imputer.typical[index]
        groups = {"higher": values > typical, "lower": values < typical}
        named = {}
        if self.features[index].is_categorical:
            groups, named = (
                {"other": values != typical},
                {"commonest": self.features[index].decode(typical)},
            )
        return named | {
            name: contributions[own].mean() for name, own in groups.items() if own.sum() >= MIN_CELL
        }

    def _dependence(self, index: int, rows: np.ndarray, outcome: int) -> dict[str, Any]:
        feature, distribution = self.features[index], self.imputer.distributions[index]
        if distribution.quantiles is None:
            grid = np.flatnonzero(np.asarray(distribution.shares))
        else:
            grid = np.unique(distribution.quantiles[::4])
        varied = np.tile(rows, (len(grid), 1))
        varied[:, index] = grid.repeat(len(rows))
        means = self.risks(varied)[:, outcome].reshape(len(grid), -1).mean(axis=1)
        values = [feature.decode(value) for value in grid.tolist()]
        return self._named(index) | {"unit": feature.unit, "values": values, "meanRisks": means}
