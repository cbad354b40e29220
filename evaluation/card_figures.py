"""A trained model's figures for its card, all from patients whom their fold's model never saw."""

from dataclasses import replace

import numpy as np

from ..inference.uncertainty import risk_range
from ..schemas.manifest import OutcomeMetrics
from ..schemas.spec import Spec
from .cross_validation import FoldModel, OutOfFold
from .levels import check_levels
from .partial_forms import HALF_HIDDEN, hidden_parts, measure_forms

_COVERAGE_PATIENTS, _LEAST_COVERAGE_PATIENTS = 1000, 100
# Enough for the two percentiles on average, at an eighth of what the route spends on a patient.
_COVERAGE_DRAWS = 32


def with_gap_and_level_figures(
    metrics: tuple[OutcomeMetrics, ...], held_out: OutOfFold, spec: Spec, importances: np.ndarray
) -> tuple[OutcomeMetrics, ...]:
    """`importances` has one for each of the spec's features, which are the cohort's."""
    cohort = held_out.cohort
    hidden = hidden_parts(spec.features, importances, len(cohort))
    forms = measure_forms(held_out.risks, cohort, hidden)
    levels = check_levels(held_out.risks(cohort.rows), cohort, spec.features, importances)
    coverages = [None] * len(metrics)
    complete = complete_patients(held_out)[:_COVERAGE_PATIENTS]
    if HALF_HIDDEN in hidden and len(complete) >= _LEAST_COVERAGE_PATIENTS:
        shares = range_coverage(held_out, complete, hidden[HALF_HIDDEN], _COVERAGE_DRAWS)
        coverages = shares.round(3).tolist()
    return tuple(
        replace(measured, partial_forms=own_forms, levels=own_levels, range_coverage=coverage)
        for measured, own_forms, own_levels, coverage in zip(
            metrics, forms, levels, coverages, strict=True
        )
    )


def complete_patients(held_out: OutOfFold) -> np.ndarray:
    """The positions of the rows with every feature that any fold kept, shuffled."""
    kept = sorted({index for model in held_out.models for index in model.preparation.kept})
    complete = np.flatnonzero(~np.isnan(held_out.cohort.rows[:, kept]).any(axis=1))
    return np.random.default_rng(0).permutation(complete)


def ranges(model: FoldModel, rows: np.ndarray, draws: int) -> np.ndarray:
    """[rows, 2, outcomes]: the low and high ends, as the uncertainty route finds them."""
    drawn = model.preparation.imputer.completions(rows, draws)
    risks = model.risks(drawn.reshape(-1, rows.shape[1])).reshape(len(rows), draws, -1)
    return np.stack(risk_range(risks.swapaxes(0, 1), model.risks(rows)), axis=1)


def range_coverage(
    held_out: OutOfFold, patients: np.ndarray, hidden: np.ndarray, draws: int
) -> np.ndarray:
    """For each outcome, how often the range of a partly `hidden` row holds the whole row's risk."""
    rows, folds = held_out.cohort.rows[patients], held_out.folds[patients]
    whole = held_out.by_fold(FoldModel.risks, rows, folds)
    shown = np.where(hidden[patients], np.nan, rows)
    ends = held_out.by_fold(lambda model, own: ranges(model, own, draws), shown, folds)
    return ((ends[:, 0] <= whole) & (whole <= ends[:, 1])).mean(axis=0)
