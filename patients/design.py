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

        # Each flag's category and its share. A number's column has NaN and 0.
        self.categories, self.shares = np.full(self.width, np.nan), np.zeros(self.width)
        for columns, distribution in zip(self.columns, distributions, strict=True):
            if distribution.shares is not None:
                self.categories[columns] = distribution.contrasts
                self.shares[columns] = distribution.shares[distribution.contrasts]
        self.score_columns = np.flatnonzero(np.isnan(self.categories))
        quantiles = [d.quantiles for d in distributions if d.quantiles is not None]
        self._curves = _Curves(list(map(_scores, quantiles))) if quantiles else None

    def of(self, rows: np.ndarray) -> np.ndarray:
        """[rows, width], with 0, the mean, wherever a value is missing."""
        values = rows.take(self.feature_of_column, axis=1)
        design = (values == self.categories) - self.shares
        design *= ~np.isnan(values)
        if self._curves:
            design[:, self.score_columns] = self._curves.at(values.take(self.score_columns, 1))
        return design


class _Curves:
    """A piecewise-linear function for each column, given by its knots and its values there.

    They are laid end to end on one axis, so that a single interpolation serves them all.
    """

    def __init__(self, curves: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self._low = np.array([knots[0] for knots, _ in curves])
        self._span = np.array([max(knots[-1] - knots[0], 1e-12) for knots, _ in curves])
        self._start = 2.0 * np.arange(len(curves))
        self._end = np.array([float(len(knots) > 1) for knots, _ in curves])
        placed = [
            (knots - self._low[column]) / self._span[column] + self._start[column]
            for column, (knots, _) in enumerate(curves)
        ]
        # A gap goes to a knot of its own, before all the curves.
        self._knots = np.concatenate([[_GAP_KNOT], *placed])
        self._values = np.concatenate([[0], *(values for _, values in curves)])

    def at(self, numbers: np.ndarray) -> np.ndarray:
        along = np.minimum(np.maximum((numbers - self._low) / self._span, 0), self._end)
        return np.interp(np.fmax(along + self._start, _GAP_KNOT), self._knots, self._values)


def _scores(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    knots, inverse, counts = np.unique(quantiles, return_inverse=True, return_counts=True)
    scores = normal_scores((np.cumsum(counts) - counts / 2) / len(quantiles))
    return knots, (scores - scores[inverse].mean()) / max(scores[inverse].std(), 1e-9)
