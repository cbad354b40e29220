"""A file's rows as visits, each of which has the same patient's earlier rows for its `history`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Literal

import numpy as np
import pandas as pd

from ..patients.history import FURTHEST_DAYS, ONE_DAY, History, Timeline
from ..schemas.spec import Spec
from .table import Table

# Where a patient's other rows can be.
Order = Literal["by patient", "by date", "anywhere"]
# On one timeline, this keeps every patient's visits out of the reach of the next patient's.
_DAYS_A_PATIENT = 2.5 * FURTHEST_DAYS


@dataclass(frozen=True)
class Visits:
    rows: np.ndarray  # [visits, the spec's inputs], as measured
    patients: np.ndarray
    days: np.ndarray  # NaN for a row that neither gives nor takes values.

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, chosen: np.ndarray) -> Visits:
        return Visits(self.rows[chosen], self.patients[chosen], self.days[chosen])


def underivable(table: Table, spec: Spec) -> list[str]:
    """The derived features for which the table has no visit dates, or no patient ids."""
    has_dates, has_ids = (
        column is not None and table.has(column)
        for column in (spec.data.visit_date, spec.data.patient_id)
    )
    return [
        feature.name
        for feature in spec.features
        if feature.derived and not (has_dates and (has_ids or feature.derived.is_date_part))
    ]


def completed_rows(visits: Visits, spec: Spec) -> np.ndarray:
    """[visits, features], with values carried forward and derived."""
    history = History(spec)
    times = pd.factorize(visits.patients)[0] * _DAYS_A_PATIENT + visits.days
    timeline = Timeline.of(visits.rows, times)
    rows = history.carried_forward(visits.rows, times, timeline, least_days=ONE_DAY)
    derived, _ = history.derived(visits.rows, times, timeline, visits.days)
    for index, values in derived.items():
        rows[:, index] = values
    return rows[:, : len(spec.features)]


def are_together(patients_by_piece: Iterable[np.ndarray]) -> bool:
    """Whether no patient's rows are further apart than neighbouring pieces."""
    # Eight bytes for each patient, which is all that grows with the file.
    firsts_by_piece: list[np.ndarray] = []
    in_last_piece = in_last_two = np.array([], np.int64)
    for patients in patients_by_piece:
        own = np.unique(np.fromiter(map(hash, patients[patients != ""]), np.int64))
        if np.isin(own, in_last_two).any():
            return False
        continues = np.isin(own, in_last_piece)
        firsts_by_piece.append(own[~continues])
        in_last_piece, in_last_two = own, own[continues]
    firsts = np.sort(np.concatenate(firsts_by_piece))
    return not (firsts[1:] == firsts[:-1]).any()


def are_by_date(days_by_piece: Iterable[np.ndarray]) -> bool:
    """Whether no row is earlier than a row of an earlier piece."""
    latest = -np.inf
    for days in days_by_piece:
        if (days < latest).any():
            return False
        latest = float(np.fmax.reduce(days, initial=latest))
    return True


def completed_by_piece(pieces: Iterable[Visits], spec: Spec, order: Order) -> Iterator[np.ndarray]:
    """Each piece's completed rows, holding as few of the other pieces as their `order` allows."""
    if order == "by patient":
        before: list[Visits] = []
        for piece, after in pairwise(chain(pieces, [None])):
            assert piece is not None
            yield _completed_among(before, piece, [after] if after else [], spec)
            before = [piece]
    elif order == "by date":
        reach = History(spec).reach or 0
        recent: list[Visits] = []
        for piece in pieces:
            yield _completed_among(recent, piece, [], spec)
            since = np.fmax.reduce(piece.days, initial=-np.inf) - reach
            recent = [own for own in (*recent, piece) if (own.days >= since).any()]
    else:
        pieces = list(pieces)
        ends = np.cumsum(list(map(len, pieces)))
        yield from np.split(completed_rows(_joined(pieces), spec), ends[:-1])


def _completed_among(
    before: list[Visits], piece: Visits, after: list[Visits], spec: Spec
) -> np.ndarray:
    patients = pd.Index(pd.unique(piece.patients), dtype=object)

    def of_its_patients(others: list[Visits]) -> list[Visits]:
        return [own.only(patients.get_indexer(own.patients) >= 0) for own in others]

    before, after = of_its_patients(before), of_its_patients(after)
    start = sum(map(len, before))
    # In the file's order, which decides between two values of one day.
    return completed_rows(_joined([*before, piece, *after]), spec)[start : start + len(piece)]


def _joined(pieces: list[Visits]) -> Visits:
    return Visits(
        np.vstack([piece.rows for piece in pieces]),
        np.concatenate([piece.patients for piece in pieces]),
        np.concatenate([piece.days for piece in pieces]),
    )
