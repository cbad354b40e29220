"""What an unmeasured value is likely to be, given the measured ones. No risk is made from it."""

import numpy as np

from .design import normal_scores
from .imputer import Imputer

# All gaps move at once to what the measured values predict, and then this far towards what they
# predict of each other. A whole step would overshoot where gaps are closely related.
_SECOND_STEP = 0.8
# Equal arms of a trial tie. Rounding, which varies with the size of a batch, must not choose one.
_TIE = 1e-9


class Likeliest:
    """Works on all features at once, since a prediction with gaps waits for it."""

    def __init__(self, imputer: Imputer) -> None:
        self._imputer, self._design = imputer, imputer.design
        distributions = imputer.distributions
        self._is_categorical = np.array([feature.is_categorical for feature in imputer.features])
        self._follows_equations = imputer.equations.method == "mice"
        self._transposed = np.ascontiguousarray(imputer.coefficients.T)
        self._second_step = self._transposed * _SECOND_STEP

        # A category's chance is its share plus its column; the commonest has what the others leave.
        owners = self._design.feature_of_column
        self._is_flag = self._is_categorical[owners]
        self._membership = 1.0 * (owners[:, None] == range(len(distributions)))
        self._commonest = np.array([distribution.typical for distribution in distributions], float)

        quantiles = {i: d.quantiles for i, d in enumerate(distributions) if d.quantiles is not None}
        count = max(map(len, quantiles.values()), default=1)
        self._numeric = np.array(list(quantiles), np.intp)
        self._score_columns = self._design.score_columns
        self._quantiles = np.array(list(quantiles.values())).ravel()
        self._first_quantiles = np.arange(len(quantiles)) * count
        self._score_edges = normal_scores(np.arange(1, count) / count)

    def values(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The rows with the likeliest value in each of their `gaps`."""
        if self._follows_equations:
            expected = self._expected(rows, gaps)
            likeliest = self._likeliest_categories(expected, gaps)
            likeliest[:, self._numeric] = self._numbers(expected.take(self._score_columns, axis=1))
        else:
            likeliest = self._imputer.typical
        return self._imputer.mended(np.where(gaps, likeliest, rows), gaps)

    def alternatives(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A few values for each gap of a row: their features, the values, and their chances."""
        gaps = np.isnan(row)
        expected = self._expected(row[None], gaps[None])
        chances, left_over = (own[0] for own in self._category_chances(expected))
        owners = self._design.feature_of_column
        flags = np.flatnonzero(gaps[owners] & self._is_flag)
        lacking = np.flatnonzero(gaps & self._is_categorical)
        features = np.append(owners[flags], lacking)
        categories = np.append(self._design.categories[flags], self._commonest[lacking])
        chances = np.append(chances[flags], left_over[lacking])
        possible = chances > 0
        features, categories, chances = features[possible], categories[possible], chances[possible]
        chances /= np.bincount(features, chances)[features]
        # Two numbers, one standard deviation either way, have the right mean and variance.
        spreads = np.outer([-1, 1], self._imputer.spreads[self._score_columns])
        numbers = self._numbers(expected[:, self._score_columns] + spreads)[:, gaps[self._numeric]]
        return (
            np.concatenate([features, np.tile(self._numeric[gaps[self._numeric]], 2)]),
            np.concatenate([categories, numbers.ravel()]),
            np.concatenate([chances, np.full(numbers.size, 0.5)]),
        )

    def _expected(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """[rows, design columns], of which only the gaps' mean anything."""
        design, is_gap = self._design.of(rows), gaps.take(self._design.feature_of_column, axis=1)
        first = design @ self._transposed
        return first + (first * is_gap) @ self._second_step

    def _category_chances(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each flag, [rows, design columns], and each commonest category, [rows, features]."""
        chances = expected + self._design.shares
        return chances, 1 - chances @ self._membership

    def _likeliest_categories(self, expected: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """[rows, features], of which only the categorical gaps' mean anything."""
        owners = self._design.feature_of_column
        chances, left_over = self._category_chances(expected)
        likeliest = self._commonest * gaps
        beats_the_commonest = (chances > (left_over + _TIE).take(owners, axis=1)) & self._is_flag
        rows, columns = (beats_the_commonest & gaps.take(owners, axis=1)).nonzero()
        # Where several do, the last one assigned stays.
        rising = chances[rows, columns].argsort(kind="stable")
        rows, columns = rows[rising], columns[rising]
        likeliest[rows, owners[columns]] = self._design.categories[columns]
        return likeliest

    def _numbers(self, scores: np.ndarray) -> np.ndarray:
        return self._quantiles[self._first_quantiles + self._score_edges.searchsorted(scores)]
