"""What an unmeasured value is likely to be, given the measured ones. No risk is made from it."""

import numpy as np

from .design import normal_scores
from .imputer import Imputer

# Rounds in which all gaps move at once, this far towards what the others predict. Whole steps
# after the first would overshoot where gaps are closely related.
_FURTHER_ROUNDS, _STEP = 2, 0.7


class Likeliest:
    """Works on all features at once, since a prediction with gaps waits for it."""

    def __init__(self, imputer: Imputer) -> None:
        self._imputer, self._design = imputer, imputer.design
        distributions = imputer.distributions
        self._follows_equations = imputer.equations.method == "mice"
        self._transposed = np.ascontiguousarray(imputer.coefficients.T)

        # Each feature's candidates compete by a score that is linear in the design's columns.
        self._categories = max(len(feature.categories) for feature in imputer.features) or 1
        slopes = np.zeros((self._design.width, len(distributions), self._categories))
        self._chances = np.full((len(distributions), self._categories), -np.inf)
        for index, distribution in enumerate(distributions):
            if distribution.shares is None:
                continue
            mode, contrasts = int(distribution.typical), distribution.contrasts
            columns = np.flatnonzero(self._design.feature_of_column == index)
            slopes[columns, index, contrasts], slopes[columns, index, mode] = 1, -1
            self._chances[index, contrasts] = distribution.shares[contrasts]
            self._chances[index, mode] = 1 - distribution.shares[contrasts].sum()
        self._chance_slopes = slopes.reshape(self._design.width, len(self._chances.ravel()))

        quantiles = {i: d.quantiles for i, d in enumerate(distributions) if d.quantiles is not None}
        count = max(map(len, quantiles.values()), default=1)
        self._numeric = np.array(list(quantiles), np.intp)
        self._score_columns = np.array([self._design.columns[i].start for i in quantiles], np.intp)
        self._quantiles = np.array(list(quantiles.values())).ravel()
        self._first_quantiles = np.arange(len(quantiles)) * count
        self._score_edges = normal_scores(np.arange(1, count) / count)

    def values(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The rows with the likeliest value in each of their `gaps`."""
        if self._follows_equations:
            expected = self._expected(rows, gaps)
            likeliest = self._category_chances(expected).argmax(axis=2).astype(float)
            likeliest[:, self._numeric] = self._numbers(expected.take(self._score_columns, axis=1))
        else:
            likeliest = self._imputer.typical
        return self._imputer.mended(np.where(gaps, likeliest, rows), gaps)

    def alternatives(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A few values for each gap of a row: their features, the values, and their chances."""
        gaps = np.isnan(row)
        expected = self._expected(row[None], gaps[None])
        chances = self._category_chances(expected)[0].clip(0) * gaps[:, None]
        features, categories = np.nonzero(chances)
        chances = chances[features, categories] / chances.sum(axis=1)[features]
        # Two numbers, one standard deviation either way, have the right mean and variance.
        spreads = np.outer([-1, 1], self._imputer.spreads[self._score_columns])
        numbers = self._numbers(expected[:, self._score_columns] + spreads)[:, gaps[self._numeric]]
        return (
            np.concatenate([features, np.tile(self._numeric[gaps[self._numeric]], 2)]),
            np.concatenate([categories, numbers.ravel()]),
            np.concatenate([chances, np.full(numbers.size, 0.5)]),
        )

    def _expected(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        design, is_gap = self._design.of(rows), gaps.take(self._design.feature_of_column, axis=1)
        design += design @ self._transposed * is_gap
        steps = is_gap * _STEP
        for _ in range(_FURTHER_ROUNDS):
            design += (design @ self._transposed - design) * steps
        return design

    def _category_chances(self, expected: np.ndarray) -> np.ndarray:
        """[rows, features, categories]"""
        shifts = expected @ self._chance_slopes
        return self._chances + shifts.reshape(len(expected), -1, self._categories)

    def _numbers(self, scores: np.ndarray) -> np.ndarray:
        return self._quantiles[self._first_quantiles + self._score_edges.searchsorted(scores)]
