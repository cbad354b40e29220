"""The models that `evaluate` compares, and one fold's work for each."""

import contextlib
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, get_args

import numpy as np
from scipy.special import expit

from ..models.calibration import logit
from ..models.fitting import fit_splits
from ..models.training import Split, split_cohort
from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError
from ..schemas.records import load_record
from ..schemas.settings import Architecture, NetworkSettings, TrainingSettings, with_preset
from ..schemas.spec import Spec
from .baselines import BASELINES, Sample, fit_baseline
from .cross_validation import FoldResult, score_fold
from .down_sampling import TRAINING_SAMPLES
from .neighbours import with_neighbours
from .tuning import tune

ARCHITECTURES: tuple[Architecture, ...] = get_args(Architecture)
_DRAWS = 8


@dataclass(frozen=True)
class Contender:
    name: str
    spec: Spec
    baseline: bool = False
    neighbours: bool = False
    sample: str | None = None  # One of TRAINING_SAMPLES. Default: every training patient.
    tuned: bool = False


def _with_architecture(spec: Spec, architecture: Architecture) -> Spec:
    """The spec's own settings, unless its preset gives that architecture others."""
    paper_sizes_differ = (architecture == "t2g-former") != (
        spec.network.architecture == "t2g-former"
    )
    if spec.network.preset != "paper" or not paper_sizes_differ:
        return replace(spec, network=replace(spec.network, architecture=architecture))
    raw = with_preset({"network": {"architecture": architecture, "preset": "paper"}})
    shared = ("seed", "folds", "imputation", "max_missing", "max_correlation", "target_sensitivity")
    training = raw["training"] | {name: getattr(spec.training, name) for name in shared}
    network = load_record(NetworkSettings, raw["network"])
    return replace(spec, network=network, training=load_record(TrainingSettings, training))


def line_up(
    spec: Spec, names: Sequence[str], checks: Sequence[str], tuned: bool = False
) -> tuple[list[Contender], list[str]]:
    """The spec's own network first, then the others named (default: all); and notes.

    With `tuned`, the spec's network and each architecture named also enter with tuned settings.
    """
    own = spec.network.architecture
    if unknown := set(names) - {*ARCHITECTURES, *BASELINES}:
        known = ", ".join([*ARCHITECTURES, *BASELINES])
        raise AcsriskError(f"No model family is named {min(unknown)}. There are: {known}.")
    baselines = [name for name in BASELINES if name in names or not names]
    absent = [name for name in baselines if not find_spec(BASELINES[name][0].split(".")[0])]
    if absent and names:
        raise AcsriskError(f"{absent[0]} needs acsrisk's compare extra.")
    contenders = [Contender(own, spec)]
    if "loss" in checks:
        loss = "plain" if spec.training.loss == "weighted" else "weighted"
        changed = replace(spec, training=replace(spec.training, loss=loss))
        contenders.append(Contender(f"{own}, {loss} BCE", changed))
    if "imputation" in checks:
        contenders.append(Contender(f"{own}, nearest-neighbour filling", spec, neighbours=True))
    if "down-sampling" in checks:
        contenders += [Contender(f"{own}, on {s}", spec, sample=s) for s in TRAINING_SAMPLES]
    if tuned:
        contenders.append(Contender(f"{own}, tuned", spec, tuned=True))
    for name in ARCHITECTURES:
        if name != own and (name in names or not names):
            other = _with_architecture(spec, name)
            contenders.append(Contender(name, other))
            if tuned and names:
                contenders.append(Contender(f"{name}, tuned", other, tuned=True))
    contenders += [Contender(name, spec, baseline=True) for name in baselines if name not in absent]
    notes = [f"Not compared, for want of the compare extra: {', '.join(absent)}."] if absent else []
    return contenders, notes


def play_fold(
    contender: Contender, cohort: Cohort, own: np.ndarray, seed: int, outcomes: Sequence[int]
) -> FoldResult:
    """Learns from the rows that are not the fold's `own`, and scores those that are.

    With one seed, contenders that learn from the same patients get the same preparation, inner
    splits and filled rows.
    """
    spec, training, held_out = contender.spec, cohort[~own], cohort.rows[own]
    if contender.sample:
        training = TRAINING_SAMPLES[contender.sample](training, np.random.default_rng([seed, 4]))
    refill = with_neighbours if contender.neighbours else None
    splits = split_cohort(spec, training, seed, refill=refill)
    if contender.baseline:
        return _play_baseline(contender.name, splits, held_out, seed, outcomes)
    choice = ""
    if contender.tuned:
        choice, spec = tune(spec, splits, seed)
    result = score_fold(fit_splits(spec, splits, seed), held_out)
    return replace(result, choice=np.array(choice))


def _play_baseline(
    name: str, splits: Sequence[Split], rows: np.ndarray, seed: int, outcomes: Sequence[int]
) -> FoldResult:
    """Like the networks, it is averaged over the inner splits, and over what a gap could be."""
    preparation, rng = splits[0].preparation, np.random.default_rng([seed, 2])
    draws = _DRAWS if np.isnan(rows).any() else 1
    drawn = preparation.draw(np.tile(rows, (draws, 1)), rng)
    logits = np.zeros((len(drawn), splits[0].training.labels.shape[1]))
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        for split in splits:
            training, validation, held_out = _as_numbers(split, drawn)
            for index in outcomes:
                samples = (
                    _known(training, split.training, index),
                    _known(validation, split.validation, index),
                )
                scores = fit_baseline(name, *samples, seed)
                logits[:, index] += scores(held_out) / len(splits)
    logits = logit(expit(logits).reshape(draws, -1, logits.shape[1]).mean(axis=0))
    return FoldResult(np.where(preparation.usable(rows)[:, None], logits, np.nan))


def _known(inputs: np.ndarray, cohort: Cohort, outcome: int) -> Sample:
    known = cohort.weights[:, outcome] > 0
    return Sample(
        inputs[known], cohort.labels[known, outcome].astype(int), cohort.weights[known, outcome]
    )


def _as_numbers(split: Split, held_out: np.ndarray) -> list[np.ndarray]:
    """Clipped, standardised numbers and one-hot categories. Arms enter in calibration instead."""
    preparation = split.preparation

    def encoded(rows: np.ndarray) -> np.ndarray:
        columns: list[Any] = []
        for index, feature in enumerate(preparation.features):
            if not feature.is_categorical:
                spread = preparation.imputer.distributions[index]
                seen, values = (
                    np.clip(r[:, index], spread.low, spread.high) for r in (split.rows, rows)
                )
                columns.append((values - seen.mean()) / (seen.std() or 1))
            elif not feature.randomised:
                categories = np.arange(len(feature.categories) == 2, len(feature.categories))
                columns.append(rows[:, index, None] == categories)
        return np.column_stack(columns).astype(np.float32)

    return [encoded(rows) for rows in (split.rows, split.validation_rows, held_out)]
