"""Out-of-fold predictions: every patient scored by a network that never saw them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..models.splits import assign_folds
from ..models.training import fit, run
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec


@dataclass(frozen=True)
class OutOfFold:
    cohort: Cohort  # The rows that were complete enough to score.
    folds: np.ndarray
    logits: np.ndarray
    epochs: list[int]  # Where each fold stopped.


def cross_validate(
    spec: Spec, cohort: Cohort, on_epoch: Callable[[int], object] = lambda fold: None
) -> OutOfFold:
    settings = spec.training
    rng = np.random.default_rng(settings.seed)
    folds = assign_folds(cohort, settings.folds, rng)
    logits, epochs = np.full(cohort.labels.shape, np.nan), []
    for fold in range(settings.folds):
        seed = int(rng.integers(2**31))
        fitted = fit(spec, cohort[folds != fold], seed, on_epoch=lambda fold=fold: on_epoch(fold))
        held_out = (folds == fold) & fitted.preparation.usable(cohort.rows)
        # Random filling here too, or calibration and metrics would profit from missingness.
        logits[held_out] = run(fitted.network, fitted.preparation.draw(cohort.rows[held_out], rng))
        epochs.append(fitted.epochs)
    scored = ~np.isnan(logits).any(axis=1)
    return OutOfFold(cohort[scored], folds[scored], logits[scored], epochs)
