"""Dividing patients into groups that are all large enough to show.

Leaving a small group out would not hide it: it is the total less the rest. So it joins another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..models.imputation import MIN_CELL
from ..schemas.cohort import Cohort


@dataclass(frozen=True)
class Group:
    names: tuple[str, ...]
    rows: np.ndarray  # Boolean.

    def joined(self, other: Group) -> Group:
        return Group(self.names + other.names, self.rows | other.rows)


@dataclass(frozen=True)
class Cells:
    """The kinds of row that a table counts in each group, such as with the event and without."""

    patients: np.ndarray
    kinds: Sequence[np.ndarray]  # Boolean.

    @classmethod
    def of(cls, cohort: Cohort, outcome: int, narrower: Iterable[int] = ()) -> Cells:
        """`narrower` outcomes imply this one, so their events could be taken from its events."""
        known = cohort.weights[:, outcome] > 0
        events = known & (cohort.labels[:, outcome] > 0)
        differences = [events & (cohort.labels[:, other] == 0) for other in narrower]
        return cls(cohort.patients, [events, known & ~events, *filter(np.any, differences)])

    @property
    def anyone(self) -> Cells:
        """Dividing by this first gives every outcome's groups the same parts, none of them small.

        Otherwise one outcome's group less another's could be a few patients.
        """
        return Cells(self.patients, [np.ones(len(self.patients), bool)])

    def enough(self, rows: np.ndarray | bool = True) -> bool:
        """Whether these rows can be shown as a group."""
        return all(enough_patients(self.patients[rows & kind]) for kind in self.kinds)


def enough_patients(patients: np.ndarray) -> bool:
    """One patient's many visits are not enough."""
    return int(np.count_nonzero(np.bincount(patients))) >= MIN_CELL


def one_row_each(patients: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Of the positions in `order`, each patient's first."""
    firsts = np.unique(patients[order], return_index=True)[1]
    return order[np.sort(firsts)]


def safe_cuts(values: np.ndarray, candidates: Iterable[float], cells: Cells) -> list[float]:
    """The candidates, rising, that leave enough patients in every band. NaN is in no band."""
    cuts, ceiling = [], np.inf
    for cut in sorted(candidates, reverse=True):
        if cells.enough((cut <= values) & (values < ceiling)) and cells.enough(values < cut):
            cuts.append(cut)
            ceiling = cut
    return cuts[::-1]


def pooled(groups: Sequence[Group], cells: Cells) -> list[Group]:
    """The small groups as one, last. If that is still small, it takes in the next smallest."""
    return _pooled(_pooled(groups, cells.anyone), cells)


def _pooled(groups: Sequence[Group], cells: Cells) -> list[Group]:
    large, pool = [], None
    for group in groups:
        if cells.enough(group.rows):
            large.append(group)
        elif group.rows.any():
            pool = pool.joined(group) if pool else group
    if pool is None:
        return large
    if large and not cells.enough(pool.rows):
        smallest = int(np.argmin([group.rows.sum() for group in large]))
        pool = large.pop(smallest).joined(pool)
    return [*large, pool]
