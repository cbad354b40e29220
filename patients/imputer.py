"""Filling what was not measured, by chained linear equations or by median and mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ..schemas.imputation import Distribution, Equations

_SWEEPS = 3
_SYNTHESIS_SWEEPS = 20
_RANKS = np.linspace(0.0005, 0.9995, 1000)
_SCORES = np.array([NormalDist().inv_cdf(rank) for rank in _RANKS.tolist()])


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    return np.interp(ranks, _RANKS, _SCORES)


class Design:
    """Rows as the equations see them: normal scores for numbers, centred flags for categories."""

    def __init__(self, distributions: Sequence[Distribution]) -> None:
        widths = [d.design_width for d in distributions]
        ends = np.cumsum(widths)
        self.width = int(ends[-1])
        self.columns = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        self._feature_of_column = np.repeat(np.arange(len(widths)), widths)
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
        along = (rows[:, self._feature_of_column] - self._low) / self._span
        placed = along.clip(0, self._end) + self._start
        return np.where(np.isnan(along), 0, np.interp(placed, self._knots, self._values))


def _scores(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    knots, inverse, counts = np.unique(quantiles, return_inverse=True, return_counts=True)
    scores = normal_scores((np.cumsum(counts) - counts / 2) / len(quantiles))
    return knots, (scores - scores[inverse].mean()) / max(scores[inverse].std(), 1e-9)


@dataclass(frozen=True)
class Imputer(Equations):
    @classmethod
    def of(cls, stored: Equations) -> "Imputer":
        return cls(stored.method, stored.distributions, stored.coefficients, stored.spreads)

    @cached_property
    def design(self) -> Design:
        return Design(self.distributions)

    @cached_property
    def typical(self) -> np.ndarray:
        return np.array([distribution.typical for distribution in self.distributions])

    def fill(self, rows: np.ndarray) -> np.ndarray:
        """Each NaN replaced by its likeliest value. A row's result depends on that row alone."""
        if self.method == "median":
            return np.where(np.isnan(rows), self.typical, rows)
        return self._complete(rows, _SWEEPS, None, None)

    def draw(
        self, rows: np.ndarray, rng: np.random.Generator, observed: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Each NaN replaced by a random plausible value, so that a gap cannot be told afterwards.

        `observed` holds each feature's training values, sorted.
        """
        if self.method == "mice":
            return self._complete(rows, _SWEEPS, rng, observed)
        filled = rows.copy()
        for column, values in zip(filled.T, observed, strict=True):
            gaps = np.isnan(column)
            column[gaps] = rng.choice(values, gaps.sum())
        return filled

    def synthesise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Invented patients with roughly the cohort's margins and correlations."""
        unknown = np.full((count, len(self.distributions)), np.nan)
        return self._complete(unknown, _SYNTHESIS_SWEEPS, rng, None)

    def _complete(
        self,
        rows: np.ndarray,
        sweeps: int,
        rng: np.random.Generator | None,
        observed: Sequence[np.ndarray] | None,
    ) -> np.ndarray:
        filled = rows.copy()
        incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
        if not len(incomplete):
            return filled
        missing = np.isnan(rows[incomplete])
        design = self.design.of(rows[incomplete])
        gaps = {int(f): np.flatnonzero(missing[:, f]) for f in np.flatnonzero(missing.any(axis=0))}
        for _ in range(sweeps):
            self.sweep(design, gaps, rng)
        for feature, where in gaps.items():
            estimate = design[where, self.design.columns[feature]]
            values = observed[feature] if observed else self.distributions[feature].quantiles
            filled[incomplete[where], feature] = self._real_value(feature, estimate, values)
        return filled

    def sweep(
        self, design: np.ndarray, gaps: dict[int, np.ndarray], rng: np.random.Generator | None
    ) -> None:
        """One round of the chained equations, in place: expectations, or with `rng` draws."""
        for feature, where in gaps.items():
            columns = self.design.columns[feature]
            estimate = design[where] @ self.coefficients[columns].T
            distribution = self.distributions[feature]
            if rng and distribution.shares is None:
                estimate += rng.normal(0, self.spreads[columns], estimate.shape)
            elif rng and distribution.shares is not None:
                shares = distribution.shares[distribution.contrasts]
                reached = (estimate + shares).clip(0).cumsum(axis=1) > rng.random((len(where), 1))
                estimate = (reached.cumsum(axis=1) == 1) - shares
            design[where, columns] = estimate

    def _real_value(
        self, feature: int, estimate: np.ndarray, values: np.ndarray | None
    ) -> np.ndarray:
        distribution = self.distributions[feature]
        if distribution.shares is not None:
            chances = estimate + distribution.shares[distribution.contrasts]
            chances = np.column_stack([1 - chances.sum(axis=1), chances])
            return np.append(distribution.typical, distribution.contrasts)[chances.argmax(axis=1)]
        assert values is not None
        return values[(np.interp(estimate[:, 0], _SCORES, _RANKS) * len(values)).astype(int)]
