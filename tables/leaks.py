"""Inputs that give the outcome away, which make a useless model look excellent."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..schemas.cohort import MIN_EVENTS, Cohort
from ..schemas.errors import AcsriskError
from ..schemas.spec import Spec

_GIVEAWAY_AUC = 0.98
_FEW_VALUES = 10
_FEWEST_ROWS = 30
_TELLING_Z = 4
_MOST_NAMED = 8


def numbers_the_rows(values: np.ndarray) -> bool:
    """Whole numbers that never repeat, and either rise with the file or leave no gaps."""
    if (
        len(values) < _FEWEST_ROWS
        or (values % 1 != 0).any()
        or len(np.unique(values)) < len(values)
    ):
        return False
    return bool((np.diff(values) > 0).all() or np.ptp(values) == len(values) - 1)


def lone_auc(values: np.ndarray, had: np.ndarray) -> float:
    """Of one input, where it was measured. 0.5 with too few events to tell."""
    values, had = values[~np.isnan(values)], had[~np.isnan(values)]
    if min(had.sum(), (~had).sum()) < MIN_EVENTS:
        return 0.5
    ranks = pd.Series(values).rank().to_numpy()
    return (ranks[had].mean() - (had.sum() + 1) / 2) / (~had).sum()


def gives_away(values: np.ndarray, had: np.ndarray) -> bool:
    """Whether this one input all but separates events from the rest."""
    values, had = values[~np.isnan(values)], had[~np.isnan(values)]
    distinct, positions = np.unique(values, return_inverse=True)
    if len(distinct) <= _FEW_VALUES:  # Codes have no order: rank them by their event rates.
        values = (np.bincount(positions, had) / np.bincount(positions))[positions]
    auc = lone_auc(values, had)
    return max(auc, 1 - auc) >= _GIVEAWAY_AUC


def screen(spec: Spec, cohort: Cohort) -> list[str]:
    """Stops on an input that cannot be a fair one. Returns notes on telling gaps."""
    known = cohort.weights > 0
    for feature, values in zip(spec.features, cohort.rows.T, strict=True):
        reasons = [
            f"all but equals the outcome {outcome.name}"
            for outcome, labels, rows in zip(spec.outcomes, cohort.labels.T, known.T, strict=True)
            if gives_away(values[rows], labels[rows] > 0)
        ]
        if not feature.is_categorical and numbers_the_rows(values):
            reasons.insert(0, "is a row number")
        if reasons and not feature.trusted:
            raise AcsriskError(
                f"Feature {feature.name} {reasons[0]}. Remove it from the spec or, if it really is "
                "known when the prediction is made, give it trusted = true."
            )
    names = [feature.name for feature in spec.features]
    return [
        note
        for outcome, labels, rows in zip(spec.outcomes, cohort.labels.T, known.T, strict=True)
        for note in telling_gaps(names, np.isnan(cohort.rows[rows]), outcome.name, labels[rows] > 0)
    ]


def telling_gaps(
    names: Sequence[str], missing: np.ndarray, outcome: str, had: np.ndarray
) -> list[str]:
    found = []
    for name, gaps in zip(names, missing.T, strict=True):
        sizes = gaps.sum(), (~gaps).sum()
        if min(sizes) >= MIN_EVENTS and 0 < had.mean() < 1:
            without, with_value = had[gaps].mean(), had[~gaps].mean()
            z = abs(without - with_value) / np.sqrt(had.var() * (1 / sizes[0] + 1 / sizes[1]))
            if z > _TELLING_Z:
                found.append((z, f"{name} ({without:.0%} when missing, else {with_value:.0%})"))
    named = [text for _, text in sorted(found, reverse=True)]
    more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    note = f"Missingness predicts {outcome}: {', '.join(named[:_MOST_NAMED])}{more}."
    return (
        [f"{note} Training fills gaps at random, so the model does not learn that."]
        if named
        else []
    )
