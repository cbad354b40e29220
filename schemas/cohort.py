"""A labelled cohort, encoded and not yet filled."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import AcsriskError
from .features import Feature
from .outcomes import Outcome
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

    def __getitem__(self, visits: Any) -> Cohort:
        return Cohort(*(array[visits] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Cohort]) -> Cohort:
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    @property
    def events(self) -> np.ndarray:
        """For each outcome, how many patients had it; a patient's visits count once."""
        return np.array([len(np.unique(self.patients[had > 0])) for had in self.labels.T])

    @property
    def _spared(self) -> np.ndarray:
        return (self.weights * (1 - self.labels) > 0).sum(axis=0)

    @property
    def evidence(self) -> np.ndarray:
        """For each outcome, the fewer of those with the event and those without."""
        return np.minimum(self.events, self._spared)

    def fingerprint(self, spec: Spec, of: Spec) -> str:
        """One hash of all its labelled rows, whatever their order. No row can be told from it.

        It was read by `spec`, and only the features and outcomes that `of` has count. Bundles
        store it, so how it is computed must not change.
        """
        labels = np.where(self.weights > 0, self.labels, np.nan)
        features = self.rows[:, _positions(spec.features, of.features)]
        outcomes = labels[:, _positions(spec.outcomes, of.outcomes)]
        cells = np.hstack([features, outcomes])[~np.isnan(outcomes).all(axis=1)]
        # One spelling each for a gap and for zero.
        cells = (np.nan_to_num(cells, nan=np.inf) + 0.0).astype("<f4")
        return f"sha256:{hashlib.sha256(cells[np.lexsort(cells.T)].tobytes()).hexdigest()}"

    def check_enough_events(self, spec: Spec, rows: str) -> None:
        spared = self._spared
        least = max(MIN_EVENTS, spec.training.folds)
        for outcome, events, others in zip(spec.outcomes, self.events, spared, strict=True):
            if min(events, others) < least:
                raise AcsriskError(
                    f"Outcome {outcome.name} has {events} patients with the event and {others} "
                    f"without in {rows}; it needs at least {least} of each."
                )


def _positions(
    among: Sequence[Feature | Outcome], wanted: Sequence[Feature | Outcome]
) -> list[int]:
    """In the order of their names."""
    position = {item.name.casefold(): index for index, item in enumerate(among)}
    return [position[name] for name in sorted(item.name.casefold() for item in wanted)]
