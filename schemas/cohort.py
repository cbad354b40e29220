"""A labelled cohort, encoded and not yet filled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import AcsriskError
from .spec import Spec

MIN_EVENTS = 10


@dataclass(frozen=True)
class Cohort:
    rows: np.ndarray  # [visits, features], NaN where not measured
    labels: np.ndarray  # [visits, outcomes], 0 or 1
    # [visits, outcomes]: 0 where the label is unknown, above 1 to stand in for censored patients.
    weights: np.ndarray
    patients: np.ndarray  # [visits], one number for all the visits of one patient
    lines: np.ndarray  # [visits], where each is in its file

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, visits: Any) -> "Cohort":
        return Cohort(*(array[visits] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["Cohort"]) -> "Cohort":
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    @property
    def events(self) -> np.ndarray:
        """For each outcome, how many patients had it; a patient's visits count once."""
        return np.array([len(np.unique(self.patients[had > 0])) for had in self.labels.T])

    def check_enough_events(self, spec: Spec, rows: str) -> None:
        spared = (self.weights * (1 - self.labels) > 0).sum(axis=0)
        least = max(MIN_EVENTS, spec.training.folds)
        for outcome, events, others in zip(spec.outcomes, self.events, spared, strict=True):
            if min(events, others) < least:
                raise AcsriskError(
                    f"Outcome {outcome.name} has {events} patients with the event and {others} "
                    f"without in {rows}; it needs at least {least} of each."
                )
