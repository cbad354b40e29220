"""Fitting the imputer, and the distributions in it, on training rows."""

import math
from collections.abc import Sequence

import numpy as np

from ..patients.design import Design
from ..patients.imputer import Imputer, by_luck, gaps_by_feature
from ..schemas.features import Feature
from ..schemas.imputation import Distribution, Equations
from ..schemas.spec import Spec

QUANTILE_RANKS = (np.arange(41) + 0.5) / 41
CLIP_RANK = 0.001
# A statistic of fewer patients than this would describe them, so the bundle holds none.
MIN_CELL = 10
_ROUNDS = 3


def _round(value: float, spread: float, digits: int, direction: float = 0) -> float:
    """To `digits` significant digits, or finer where that would blur the spread (a pH, a year)."""
    decimals = max(digits - 1 - _magnitude(value or spread), 1 - _magnitude(spread))
    rounded = round(value, decimals)
    if (rounded - value) * direction < 0:
        rounded = round(rounded + direction * 10.0**-decimals, decimals)
    return rounded


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def describe(feature: Feature, values: np.ndarray) -> Distribution:
    observed = values[~np.isnan(values)]
    missing_share = round(1 - len(observed) / len(values), 3)
    if feature.is_categorical:
        counts = np.bincount(observed.astype(int), minlength=len(feature.categories))
        shown = (counts >= MIN_CELL) | (counts == counts.max())
        shares = np.where(shown, (counts / counts.sum()).round(4).clip(1e-4), 0)
        return Distribution(missing_share, shares=shares)
    quantiles = np.quantile(observed, QUANTILE_RANKS, method="inverted_cdf")
    low, high = np.quantile(observed, [CLIP_RANK, 1 - CLIP_RANK], method="inverted_cdf").tolist()
    spread = float(quantiles[-1] - quantiles[0]) or high - low
    valid = (feature.minimum, feature.maximum)
    low, high = np.clip([_round(low, spread, 2, -1), _round(high, spread, 2, 1)], *valid).tolist()
    rounded = np.clip([_round(q, spread, 3) for q in quantiles.tolist()], low, high)
    return Distribution(missing_share, quantiles=rounded, low=low, high=high)


def fit_imputer(
    features: Sequence[Feature], rows: np.ndarray, spec: Spec, rng: np.random.Generator
) -> Imputer:
    """The equations are fitted for either method: they also serve draws and invent patients."""
    distributions = tuple(describe(f, values) for f, values in zip(features, rows.T, strict=True))
    layout = Design(distributions)
    design, gaps = layout.of(rows), gaps_by_feature(rows)

    def fitted() -> Imputer:
        regressions = _regressions(design, np.isnan(rows), layout)
        equations = Equations(spec.training.imputation, distributions, *regressions)
        return Imputer(equations, features, spec.rules)

    imputer = fitted()
    if gaps:
        for sweep in range(1, _ROUNDS + 1):
            imputer.sweep(design, gaps, by_luck(rng), sweep)
            imputer = fitted()
    return imputer


def _regressions(
    design: np.ndarray, missing: np.ndarray, layout: Design
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression of each feature's columns on all the others, where it was measured."""
    gram = design.T @ design
    coefficients, spreads = np.zeros_like(gram), np.ones(layout.width)
    for feature, columns in enumerate(layout.columns):
        unmeasured = design[missing[:, feature]]
        own_gram = gram - unmeasured.T @ unmeasured
        measured = len(design) - len(unmeasured)
        others = np.delete(np.arange(layout.width), columns)
        among, towards = own_gram[np.ix_(others, others)], own_gram[others, columns]
        ridge = np.diag(MIN_CELL + np.diag(among) * (0.01 + layout.width / measured))
        fitted = np.linalg.solve(among + ridge, towards)
        explained = (fitted * (2 * towards - among @ fitted)).sum(axis=0)
        coefficients[columns, others] = fitted.T
        spreads[columns] = np.sqrt((np.diag(own_gram)[columns] - explained).clip(0) / measured)
    return coefficients.round(3) + 0.0, spreads.round(3)
