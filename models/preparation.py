"""The papers' preparation of a cohort, fitted on training rows only."""

from dataclasses import dataclass

import numpy as np

from ..patients.imputer import Imputer
from ..schemas.errors import AcsriskError
from ..schemas.features import Feature
from ..schemas.spec import Spec
from .imputation import fit_imputer


@dataclass(frozen=True)
class Preparation:
    kept: list[int]  # Positions in the spec's features.
    features: tuple[Feature, ...]
    imputer: Imputer
    # Each kept feature's training values, sorted. Patients' data: never exported.
    observed: list[np.ndarray]
    max_missing: float
    notes: list[str]

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """Which of these rows, with all the spec's features, are complete enough to use."""
        return _complete_enough(rows[:, self.kept], self.features, self.max_missing)

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The kept features of these rows, with gaps filled at random."""
        return self.imputer.draw(rows[:, self.kept], rng, self.observed)


def _complete_enough(rows: np.ndarray, features: tuple[Feature, ...], limit: float) -> np.ndarray:
    missing = np.isnan(rows)
    arm_unknown = missing[:, [feature.randomised for feature in features]].any(axis=1)
    return (missing.mean(axis=1) <= limit) & ~arm_unknown


def prepare(spec: Spec, rows: np.ndarray, rng: np.random.Generator) -> Preparation:
    settings = spec.training
    dropped = _sparse_or_constant(spec, rows)
    features, kept = _remaining(spec, dropped)
    complete = rows[_complete_enough(rows[:, kept], features, settings.max_missing)]
    dropped = _sparse_or_constant(spec, complete) | dropped
    dropped |= _redundant(spec, complete, _remaining(spec, dropped)[1])
    features, kept = _remaining(spec, dropped)
    usable = _complete_enough(rows[:, kept], features, settings.max_missing)
    training = rows[usable][:, kept]
    notes = [f"Dropped {spec.features[i].name}: {why}." for i, why in sorted(dropped.items())]
    if not usable.all():
        notes.append(
            f"Dropped {(~usable).sum()} rows with over {settings.max_missing:.0%} of the features "
            f"missing{' or no arm' if any(f.randomised for f in features) else ''}."
        )
    return _fitted(spec, kept, training, rng, notes)


def keep_everything(spec: Spec, rows: np.ndarray, rng: np.random.Generator) -> Preparation:
    """For weights whose inputs are settled already."""
    for feature, values in zip(spec.features, rows.T, strict=True):
        if np.isnan(values).all():
            raise AcsriskError(f"No row has a value for {feature.name}.")
    return _fitted(spec, list(range(len(spec.features))), rows, rng, [])


def _fitted(
    spec: Spec, kept: list[int], rows: np.ndarray, rng: np.random.Generator, notes: list[str]
) -> Preparation:
    features = tuple(spec.features[index] for index in kept)
    imputer = fit_imputer(features, rows, spec, rng)
    observed = [np.sort(values[~np.isnan(values)]) for values in rows.T]
    return Preparation(kept, features, imputer, observed, spec.training.max_missing, notes)


def _remaining(spec: Spec, dropped: dict[int, str]) -> tuple[tuple[Feature, ...], list[int]]:
    kept = [index for index in range(len(spec.features)) if index not in dropped]
    for index, reason in dropped.items():
        if spec.features[index].randomised:
            raise AcsriskError(f"The randomised feature {spec.features[index].name}: {reason}.")
    if all(spec.features[index].randomised for index in kept):
        reasons = "; ".join(f"{spec.features[i].name}: {why}" for i, why in dropped.items())
        raise AcsriskError(f"No feature is left for the network to learn from. {reasons}")
    return tuple(spec.features[index] for index in kept), kept


def _sparse_or_constant(spec: Spec, rows: np.ndarray) -> dict[int, str]:
    dropped = {}
    for index, values in enumerate(rows.T):
        observed = values[~np.isnan(values)]
        if len(observed) < (1 - spec.training.max_missing) * len(values):
            dropped[index] = f"{1 - len(observed) / len(values):.0%} of its values are missing"
        elif len(np.unique(observed)) < 2:
            dropped[index] = "it never varies"
    return dropped


def _redundant(spec: Spec, rows: np.ndarray, candidates: list[int]) -> dict[int, str]:
    """One of each highly correlated pair: the one the spec relies on less, else the emptier."""
    features = spec.features
    relied_on = {name for offer in spec.interventions for name in offer.needs}
    relied_on |= {feature.name for feature in features if feature.required or feature.modifiable}
    # Pearson's correlation means nothing for three or more unordered categories.
    ordered = [i for i in candidates if len(features[i].categories) <= 2]
    ordered.sort(key=lambda i: (features[i].name not in relied_on, np.isnan(rows[:, i]).sum()))
    strength = np.abs(correlations(rows[:, ordered]))
    dropped: dict[int, str] = {}
    for position, index in enumerate(ordered):
        for earlier, other in enumerate(ordered[:position]):
            alike = strength[position, earlier] > spec.training.max_correlation
            if alike and other not in dropped and features[index].name not in relied_on:
                dropped[index] = (
                    f"its correlation with {features[other].name} "
                    f"is {strength[position, earlier]:.2f}"
                )
    return dropped


def correlations(rows: np.ndarray) -> np.ndarray:
    """Pearson's correlation of each pair of columns, over the rows that have both."""
    present = (~np.isnan(rows)).astype(float)
    values = np.nan_to_num(rows - np.nanmean(rows, axis=0))
    pairs = (present.T @ present).clip(1)
    sums = values.T @ present
    variation = (values**2).T @ present - sums**2 / pairs
    scale = np.sqrt((variation * variation.T).clip(0))
    covariation = values.T @ values - sums * sums.T / pairs
    return np.divide(covariation, scale, out=np.zeros_like(scale), where=(scale > 0) & (pairs > 9))
