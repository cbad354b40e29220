"""Filling a visit's gaps from the same patient's earlier rows, as a request's `history` does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from ..patients.rules import Rules
from ..schemas.spec import Spec


@dataclass(frozen=True)
class Visits:
    rows: np.ndarray  # [visits, features], as measured
    patients: np.ndarray
    days: np.ndarray  # NaN for a row that neither gives nor takes values.


def carry_forward(visits: Visits, spec: Spec) -> np.ndarray:
    """Each gap filled from the patient's latest earlier visit, if that is recent enough."""
    rows, filled = visits.rows, visits.rows.copy()
    dated = pd.DataFrame({"patient": pd.factorize(visits.patients)[0], "day": visits.days})
    dated = dated.dropna().sort_values("day", kind="stable")
    for index, feature in enumerate(spec.features):
        if feature.carry_forward_days is None:
            continue
        measured = dated.assign(value=rows[dated.index, index], then=dated["day"]).dropna()
        latest = pd.merge_asof(dated, measured, on="day", by="patient", allow_exact_matches=False)
        usable = feature.carries_over(latest["day"] - latest["then"]).to_numpy()
        usable = usable & np.isnan(rows[dated.index, index])
        filled[dated.index[usable], index] = latest["value"].to_numpy()[usable]
    # The patient has changed since, so an earlier value that breaks a rule no longer stands.
    rules = Rules(spec.features, spec.rules)
    in_a_breach = rules.broken(filled) @ rules.involving.T
    return np.where(in_a_breach, rows, filled)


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


def carried_by_piece(pieces: Iterable[Visits], spec: Spec, together: bool) -> Iterator[np.ndarray]:
    """Each piece's filled rows. Unless patients are `together`, it holds all the pieces at once."""
    if not together:
        pieces = list(pieces)
        ends = np.cumsum([len(piece.rows) for piece in pieces])
        yield from np.split(carry_forward(_joined(pieces), spec), ends[:-1])
        return
    before = None
    for piece, after in pairwise(chain(pieces, [None])):
        assert piece is not None
        others = [_of_the_same_patients(other, piece) for other in (before, after) if other]
        # In the file's order, which decides between two values of one day.
        start = len(others[0].rows) if before else 0
        others.insert(1 if before else 0, piece)
        yield carry_forward(_joined(others), spec)[start : start + len(piece.rows)]
        before = piece


def _of_the_same_patients(visits: Visits, piece: Visits) -> Visits:
    same = pd.Index(visits.patients, dtype=object).isin(piece.patients)
    return Visits(visits.rows[same], visits.patients[same], visits.days[same])


def _joined(pieces: list[Visits]) -> Visits:
    return Visits(
        np.vstack([piece.rows for piece in pieces]),
        np.concatenate([piece.patients for piece in pieces]),
        np.concatenate([piece.days for piece in pieces]),
    )
