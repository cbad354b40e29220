"""Shapley values by regression on coalitions and their complements, with standard errors."""

import math

import numpy as np

_STRIDES = np.array([(math.sqrt(5) - 1) / 2, math.sqrt(2) - 1])


def spread_evenly(drawn: int, wanted: int) -> np.ndarray:
    """[wanted - drawn, 2]: the next points of a sequence that is even wherever it stops."""
    return np.arange(drawn + 1, wanted + 1)[:, None] * _STRIDES % 1


def draw_coalitions(points: np.ndarray, players: int, rng: np.random.Generator) -> np.ndarray:
    """Boolean [points, players]. Each point, from 0 to 1, gives a size: neither none nor all."""
    sizes = 1 + (points * (players - 1)).astype(int)
    return rng.random((len(points), players)).argsort(axis=1) < sizes[:, None]


class PairedRegression:
    """For coalitions whose sizes are all drawn equally often.

    Its target is half the difference between a coalition's value and its complement's, in which
    all interactions of two players cancel.
    """

    def __init__(self, coalitions: np.ndarray) -> None:
        players, sizes = coalitions.shape[1], coalitions.sum(axis=1)
        self.weights = 1 / (sizes * (players - sizes))
        self.shares = sizes / players
        # Centring makes the coefficients add up to zero.
        self._design = coalitions - self.shares[:, None]
        weighted = self._design.T * self.weights
        # The constant fills the one direction that centring leaves undetermined.
        gram = weighted @ self._design + 1 / players + 1e-9 * np.eye(players)
        self._influence = np.linalg.inv(gram) @ weighted

    def coefficients(self, target: np.ndarray) -> np.ndarray:
        """How far each player's value is from an equal share."""
        return self._influence @ target

    def variances(self, target: np.ndarray) -> np.ndarray:
        """From how far each coefficient moves when one pair is left out."""
        leverages = np.einsum("cp,pc->c", self._design, self._influence)
        residuals = target - self._design @ self.coefficients(target)
        variances = self._influence**2 @ (residuals / (1 - leverages.clip(max=0.95))) ** 2
        # Each rests on few residuals, and all share their noise: a low one is likelier luck.
        # With few players their tails are heavy too. The 5 is from measuring coverage.
        return np.maximum(variances, variances.mean()) * (1 + 5 / len(variances))
