"""Out-of-fold predictions: every patient scored by a network that never saw them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import joblib
import numpy as np

from ..inference.runtime.devices import cpu_quota
from ..models.calibration import Calibration, Calibrator, RiskModel, calibrate
from ..models.fitting import Fit, fit
from ..models.preparation import Preparation
from ..models.splits import assign_folds
from ..models.training import run, training_device
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec

# Below this many values, starting processes costs more than it saves.
_PARALLEL_FROM = 2500


def side_by_side[Result](
    jobs: Iterable[Callable[[], Result]], spec: Spec, cohort: Cohort
) -> Iterator[Result]:
    """Results in order. Small networks gain little from threads, so fits get a process each."""
    jobs = list(jobs)
    worthwhile = training_device(spec).type == "cpu" and cohort.rows.size >= _PARALLEL_FROM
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
    choice: np.ndarray = _nothing()  # For a tuned network, the settings that won, as one text.


@dataclass(frozen=True)
class FoldModel:
    """One fold's network, calibrated on the other folds."""

    preparation: Preparation
    model: RiskModel

    def risks(self, rows: np.ndarray) -> np.ndarray:
        """For rows of the features that this fold kept."""
        return run(self.model, rows)


@dataclass(frozen=True)
class OutOfFold:
    cohort: Cohort  # The rows that were complete enough to score.
    folds: np.ndarray
    logits: np.ndarray
    results: list[FoldResult]
    models: list[FoldModel]

    def by_fold(
        self,
        work: Callable[[FoldModel, np.ndarray], np.ndarray],
        rows: np.ndarray,
        folds: np.ndarray,
    ) -> np.ndarray:
        """What `work` makes of each row, given the model of its fold and the features it kept."""
        parts = [
            work(model, rows[folds == fold][:, model.preparation.kept])
            for fold, model in enumerate(self.models)
            if (folds == fold).any()
        ]
        return np.concatenate(parts)[folds.argsort(kind="stable").argsort()]

    def risks(self, rows: np.ndarray) -> np.ndarray:
        """For the cohort's rows, with any of their values hidden or changed."""
        return self.by_fold(FoldModel.risks, rows, self.folds)


def folds_and_seeds(cohort: Cohort, count: int, seed: int) -> tuple[np.ndarray, list[int]]:
    rng = np.random.default_rng(seed)
    return assign_folds(cohort, count, rng), rng.integers(2**31, size=count).tolist()


def score_fold(fitted: Fit, rows: np.ndarray) -> FoldResult:
    """With their gaps, as the service would."""
    network, preparation = fitted.network, fitted.preparation
    logits = run(network, rows[:, preparation.kept])
    logits[~preparation.usable(rows)] = np.nan
    nodes = [preparation.features[index].name for index in network.tokenizer.token_features]
    return FoldResult(logits, np.array(fitted.losses), np.array(nodes), network.edge_shares())


def assembled(by_fold: Sequence[FoldResult], folds: np.ndarray) -> np.ndarray:
    logits = np.empty((len(folds), by_fold[0].logits.shape[1]))
    for fold, result in enumerate(by_fold):
        logits[folds == fold] = result.logits
    return logits


def fit_with_folds(
    spec: Spec, cohort: Cohort, on_fit: Callable[[], object] = bool
) -> tuple[Fit, OutOfFold]:
    """A network trained on everyone, and one for each fold, trained the same way without it."""
    folds, seeds = folds_and_seeds(cohort, spec.training.folds, spec.training.seed)
    jobs = [partial(fit, spec, cohort, spec.training.seed)]
    jobs += [partial(fit, spec, cohort[folds != fold], seed) for fold, seed in enumerate(seeds)]
    fits = []
    for fitted in side_by_side(jobs, spec, cohort):
        fits.append(fitted)
        on_fit()
    final = fits.pop(0)

    results = [score_fold(fitted, cohort.rows[folds == fold]) for fold, fitted in enumerate(fits)]
    logits = assembled(results, folds)
    scored = ~np.isnan(logits).any(axis=1)
    cohort, folds, logits = cohort[scored], folds[scored], logits[scored]
    cohort.check_enough_events(spec, "the rows complete enough to use")
    models = []
    for fold, fitted in enumerate(fits):
        calibration = calibrate(logits[folds != fold], cohort[folds != fold], spec.features)
        models.append(FoldModel(fitted.preparation, risk_model(fitted, calibration, spec)))
    return final, OutOfFold(cohort, folds, logits, results, models)


def risk_model(fitted: Fit, calibration: Calibration, spec: Spec) -> RiskModel:
    calibrator = Calibrator(calibration, fitted.preparation.features, spec.outcomes)
    return RiskModel(fitted.network, calibrator).eval()
