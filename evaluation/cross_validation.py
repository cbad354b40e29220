"""Out-of-fold predictions: every patient scored by a network that never saw them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import joblib
import numpy as np

from ..inference.devices import cpu_quota
from ..models.splits import assign_folds
from ..models.training import fit, run, training_device
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec

Result = TypeVar("Result")
# Below this many values, starting processes costs more than it saves.
_PARALLEL_FROM = 50_000


def side_by_side(jobs: Iterable[Callable[[], Result]], cohort: Cohort) -> Iterator[Result]:
    """Results in order. Small networks gain little from threads, so fits get a process each."""
    jobs = list(jobs)
    worthwhile = training_device().type == "cpu" and cohort.rows.size >= _PARALLEL_FROM
    processes = min(cpu_quota(), len(jobs)) if worthwhile and jobs else 1
    results: Any = joblib.Parallel(processes, return_as="generator", max_nbytes=None)(
        joblib.delayed(job)() for job in jobs
    )
    return results


@dataclass(frozen=True)
class OutOfFold:
    cohort: Cohort  # The rows that were complete enough to score.
    folds: np.ndarray
    logits: np.ndarray
    epochs: list[int]  # Where each fold stopped.


def _score_fold(spec: Spec, cohort: Cohort, own: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
    fitted, rows = fit(spec, cohort[~own], seed), cohort.rows[own]
    # Random filling here too, or calibration and metrics would profit from missingness.
    logits = run(fitted.network, fitted.preparation.draw(rows, np.random.default_rng(seed + 1)))
    return np.where(fitted.preparation.usable(rows)[:, None], logits, np.nan), fitted.epochs


def cross_validate(
    spec: Spec, cohort: Cohort, on_fold: Callable[[], object] = lambda: None
) -> OutOfFold:
    settings = spec.training
    rng = np.random.default_rng(settings.seed)
    folds = assign_folds(cohort, settings.folds, rng)
    seeds = rng.integers(2**31, size=settings.folds).tolist()
    jobs = [partial(_score_fold, spec, cohort, folds == k, seed) for k, seed in enumerate(seeds)]
    logits, epochs = np.empty(cohort.labels.shape), []
    for fold, (own_logits, own_epochs) in enumerate(side_by_side(jobs, cohort)):
        logits[folds == fold] = own_logits
        epochs.append(own_epochs)
        on_fold()
    scored = ~np.isnan(logits).any(axis=1)
    return OutOfFold(cohort[scored], folds[scored], logits[scored], epochs)
