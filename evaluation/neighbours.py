"""k-nearest-neighbour filling, for a sensitivity check. Never exported: it stores patients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..models.preparation import Preparation
from ..patients.imputer import Imputer, gaps_by_feature

_NEIGHBOURS, _SEARCHED = 5, 50
_ROWS_AT_ONCE = 256


class _NeighbourImputer(Imputer):
    def __init__(self, fitted: Imputer, donors: np.ndarray) -> None:
        super().__init__(fitted.equations, fitted.features, rules=())
        self.donors = donors

    def draw(
        self, rows: np.ndarray, rng: np.random.Generator, observed: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """Each gap takes the value of one of the five nearest training patients who have it."""
        filled, donors = rows.copy(), self.design.of(self.donors)
        lengths = (donors**2).sum(axis=1)
        incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
        for some in np.array_split(incomplete, len(incomplete) // _ROWS_AT_ONCE + 1):
            distances = lengths - 2 * self.design.of(rows[some]) @ donors.T
            nearest = np.argsort(distances, axis=1)[:, :_SEARCHED]
            for feature, own in gaps_by_feature(rows[some]).items():
                values = self.donors[nearest[own], feature]
                have = (~np.isnan(values)).cumsum(axis=1)
                turn = rng.integers(have[:, -1].clip(1, _NEIGHBOURS))
                chosen = values[np.arange(len(own)), (have > turn[:, None]).argmax(axis=1)]
                anyones = rng.choice(observed[feature], len(own))
                filled[some[own], feature] = np.where(np.isnan(chosen), anyones, chosen)
        return filled


def with_neighbours(preparation: Preparation, training_rows: np.ndarray) -> Preparation:
    donors = training_rows[:, preparation.kept]
    return replace(preparation, imputer=_NeighbourImputer(preparation.imputer, donors))
