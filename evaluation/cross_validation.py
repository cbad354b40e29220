"""Out-of-fold predictions: every patient scored by a network that never saw them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import joblib
import numpy as np

from ..inference.runtime.devices import cpu_quota
from ..models.preparation import Preparation
from ..models.splits import assign_folds
from ..models.training import Fit, fit, run, training_device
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
    with joblib.parallel_config("loky", inner_max_num_threads=cpu_quota() // processes):
        parallel = joblib.Parallel(processes, return_as="generator", max_nbytes=None)
        results: Any = parallel(joblib.delayed(job)() for job in jobs)
    return results


def _nothing() -> Any:
    return field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class FoldResult:
    logits: np.ndarray  # [held-out rows, outcomes]; NaN for a row with too much missing.
    # For a network: [epochs, 2], training and validation. For T2G-Former, its graph too.
    losses: np.ndarray = _nothing()
    nodes: np.ndarray = _nothing()
    edges: np.ndarray = _nothing()

    @property
    def best_epoch(self) -> int:
        return int(np.nanargmin(self.losses[:, 1])) + 1


@dataclass(frozen=True)
class OutOfFold:
    cohort: Cohort  # The rows that were complete enough to score.
    folds: np.ndarray
    logits: np.ndarray
    fits: list[FoldResult]


def folds_and_seeds(cohort: Cohort, count: int, seed: int) -> tuple[np.ndarray, list[int]]:
    rng = np.random.default_rng(seed)
    return assign_folds(cohort, count, rng), rng.integers(2**31, size=count).tolist()


def held_out_rows(
    preparation: Preparation, rows: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Filled, and which are usable. At random, or the metrics would profit from missingness."""
    return preparation.draw(rows, np.random.default_rng([seed, 2])), preparation.usable(rows)


def score_fold(fitted: Fit, rows: np.ndarray, seed: int) -> FoldResult:
    network = fitted.network
    filled, usable = held_out_rows(fitted.preparation, rows, seed)
    logits = np.where(usable[:, None], run(network, filled), np.nan)
    nodes = [fitted.preparation.features[index].name for index in network.tokenizer.token_features]
    return FoldResult(logits, np.array(fitted.losses), np.array(nodes), network.edge_shares())


def assembled(by_fold: Sequence[FoldResult], folds: np.ndarray) -> np.ndarray:
    logits = np.empty((len(folds), by_fold[0].logits.shape[1]))
    for fold, result in enumerate(by_fold):
        logits[folds == fold] = result.logits
    return logits


def _fit_and_score(spec: Spec, cohort: Cohort, own: np.ndarray, seed: int) -> FoldResult:
    return score_fold(fit(spec, cohort[~own], seed), cohort.rows[own], seed)


def cross_validate(spec: Spec, cohort: Cohort, on_fold: Callable[[], object] = bool) -> OutOfFold:
    folds, seeds = folds_and_seeds(cohort, spec.training.folds, spec.training.seed)
    jobs = [partial(_fit_and_score, spec, cohort, folds == k, seed) for k, seed in enumerate(seeds)]
    fits = []
    for result in side_by_side(jobs, cohort):
        fits.append(result)
        on_fold()
    logits = assembled(fits, folds)
    scored = ~np.isnan(logits).any(axis=1)
    return OutOfFold(cohort[scored], folds[scored], logits[scored], fits)
