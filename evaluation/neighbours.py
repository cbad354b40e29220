"""k-nearest-neighbour filling, for a sensitivity check. Never exported: it stores patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..models.preparation import Preparation
from ..patients.imputer import Imputer

_NEIGHBOURS, _SEARCHED = 5, 50


@dataclass(frozen=True)
class _NeighbourImputer(Imputer):
    donors: np.ndarray

    def draw(
        self, rows: np.ndarray, rng: np.random.Generator, observed: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Each gap takes the value of one of the five nearest training patients who have it."""
        filled, donors = rows.copy(), self.design.of(self.donors)
        lengths = (donors**2).sum(axis=1)
        for index in np.flatnonzero(np.isnan(rows).any(axis=1)):
            distances = lengths - 2 * donors @ self.design.of(rows[index, None])[0]
            nearest = self.donors[np.argsort(distances)[:_SEARCHED]]
            for feature in np.flatnonzero(np.isnan(rows[index])).tolist():
                values = nearest[~np.isnan(nearest[:, feature]), feature][:_NEIGHBOURS]
                values = values if len(values) else observed[feature]
                filled[index, feature] = values[rng.integers(len(values))]
        return filled


def with_neighbours(preparation: Preparation, training_rows: np.ndarray) -> Preparation:
    fitted = preparation.imputer
    parts = fitted.method, fitted.distributions, fitted.coefficients, fitted.spreads
    return replace(
        preparation, imputer=_NeighbourImputer(*parts, training_rows[:, preparation.kept])
    )
