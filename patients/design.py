"""Rows as the imputer's linear equations see them."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from ..schemas.imputation import Distribution

_RANKS = np.linspace(0.0005, 0.9995, 1000)
_SCORES = np.array([NormalDist().inv_cdf(rank) for rank in _RANKS.tolist()])
_GAP_KNOT = -1.0


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    return np.interp(ranks, _RANKS, _SCORES)


def normal_ranks(scores: np.ndarray) -> np.ndarray:
    return np.interp(scores, _SCORES, _RANKS)


class Design:
    """A column of normal scores for each number, and centred flags for categories."""

    def __init__(self, distributions: Sequence[Distribution]) -> None:
        widths = [d.design_width for d in distributions]
        ends = np.cumsum(widths)
        self.width = int(ends[-1])
        self.columns = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        self.feature_of_column = np.repeat(np.arange(len(widths)), widths)
        curves = [
            curve
            for d in distributions
            for curve in (self._flag_curves(d) if d.quantiles is None else [_scores(d.quantiles)])
        ] or [(np.zeros(1), np.zeros(1))]
        # Each column is a piecewise-linear function of its feature. Laid end to end on one axis,
        # a single interpolation serves them all.
        self._low = np.array([knots[0] for knots, _ in curves])
        self._span = np.array([max(knots[-1] - knots[0], 1e-12) for knots, _ in curves])
        self._start = 2.0 * np.arange(len(curves))
        self._knots = np.concatenate(
            [(x - self._low[i]) / self._span[i] + self._start[i] for i, (x, _) in enumerate(curves)]
        )
        self._values = np.concatenate([values for _, values in curves])
        self._knots, self._values = np.append(_GAP_KNOT, self._knots), np.append(0, self._values)
        self._end = np.array([float(len(knots) > 1) for knots, _ in curves])

    @staticmethod
    def _flag_curves(distribution: Distribution) -> list[tuple[np.ndarray, np.ndarray]]:
        assert distribution.shares is not None
        return [
            (category + np.array([-1.0, 0, 1]), np.array([0, 1, 0]) - distribution.shares[category])
            for category in distribution.contrasts
        ]

    def of(self, rows: np.ndarray) -> np.ndarray:
        """[rows, width], with 0, the mean, wherever a value is missing."""
        along = (rows.take(self.feature_of_column, axis=1) - self._low) / self._span
        # A gap goes to a knot of its own, before all the curves.
        placed = np.fmax(np.minimum(np.maximum(along, 0), self._end) + self._start, _GAP_KNOT)
        return np.interp(placed, self._knots, self._values)


def _scores(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    knots, inverse, counts = np.unique(quantiles, return_inverse=True, return_counts=True)
    scores = normal_scores((np.cumsum(counts) - counts / 2) / len(quantiles))
    return knots, (scores - scores[inverse].mean()) / max(scores[inverse].std(), 1e-9)
