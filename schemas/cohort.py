"""A labelled cohort, encoded and not yet filled."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Cohort:
    rows: np.ndarray  # [visits, features], NaN where not measured
    labels: np.ndarray  # [visits, outcomes], 0 or 1
    # [visits, outcomes]: 0 where the label is unknown, above 1 to stand in for censored patients.
    weights: np.ndarray
    patients: np.ndarray  # [visits], one number for all the visits of one patient

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, visits: Any) -> "Cohort":
        return Cohort(
            self.rows[visits], self.labels[visits], self.weights[visits], self.patients[visits]
        )

    @property
    def events(self) -> np.ndarray:
        """For each outcome, how many patients had it; a patient's visits count once."""
        return np.array([len(np.unique(self.patients[had > 0])) for had in self.labels.T])
