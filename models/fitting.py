"""From a cohort to one network that takes gaps: teachers, their calibration, and the student."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..schemas.cohort import Cohort
from ..schemas.spec import Spec
from .distillation import BATCH_SIZE, distil
from .forest import Forest
from .level_terms import fit_level_terms
from .networks import Network
from .preparation import Preparation
from .training import Split, Teacher, run, split_cohort, train_teacher

_MOST_LESSONS = 30_000
# So that the student meets more patients than the cohort has, and cannot learn any by heart.
_REDRAWN_SHARE = 0.3


@dataclass(frozen=True)
class Fit:
    preparation: Preparation
    network: Network
    # Of the teacher that it started from.
    epochs: int
    losses: list[tuple[float, float]]


class _Panel:
    """What learned from one split's labels: a network, and beside it maybe a forest."""

    def __init__(self, spec: Spec, split: Split, seed: int) -> None:
        self.teacher: Teacher = train_teacher(spec, split, seed)
        self._forest_share, self._forest = spec.training.forest_share, None
        if self._forest_share:
            filled = replace(split.training, rows=split.rows)
            self._forest = Forest(filled, split.preparation.imputer, seed)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        logits = run(self.teacher.network, rows)
        if self._forest:
            logits += self._forest_share * (self._forest.logits(rows) - logits)
        return logits


def fit(spec: Spec, cohort: Cohort, seed: int) -> Fit:
    return fit_splits(spec, split_cohort(spec, cohort, seed), seed)


def fit_splits(spec: Spec, splits: Sequence[Split], seed: int) -> Fit:
    preparation, rng = splits[0].preparation, np.random.default_rng([seed, 3])
    panels = [_Panel(spec, split, seed + number) for number, split in enumerate(splits)]

    # Each panel predicts the patients that it did not learn from.
    unseen = [replace(split.validation, rows=split.validation_rows) for split in splits]
    logits = [panel.logits(own.rows) for panel, own in zip(panels, unseen, strict=True)]
    level_terms = fit_level_terms(np.vstack(logits), Cohort.joined(unseen), preparation.imputer)

    patients = np.vstack([splits[0].training.rows, splits[0].validation.rows])
    count = min(_MOST_LESSONS, spec.training.gap_steps * BATCH_SIZE // 4)
    lessons = np.resize(rng.permutation(patients), (count, patients.shape[1]))
    lessons[rng.random(lessons.shape) < _REDRAWN_SHARE] = np.nan
    lessons = preparation.draw(lessons, rng)
    mean_logits = np.mean([panel.logits(lessons) for panel in panels], axis=0)
    risks = expit(level_terms.applied(mean_logits, lessons))

    first = panels[0].teacher
    distil(first.network, lessons, risks, preparation.imputer, spec.training, rng)
    return Fit(preparation, first.network.cpu(), first.epochs, first.losses)
