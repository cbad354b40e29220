"""`acsrisk score`: a file of any length through the service's encoder and engine, to CSV."""

import csv
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ..inference.contributions import contributions
from ..inference.predictor import Predictor
from ..patients.rows import in_words
from ..schemas.errors import AcsriskError
from ..schemas.features import Feature
from ..schemas.spec import Spec
from ..schemas.values import DECIMAL
from ..tables.columns import as_found, read_days, read_features, read_patients
from ..tables.identifiers import likeliest_id
from ..tables.reader import read_pieces
from ..tables.reading import Reading
from ..tables.table import Column, Table
from ..tables.visits import Visits, are_together, carried_by_piece

_CELLS_A_PIECE = 400_000
_FORMULA_STARTS = frozenset("=+-@\t\r")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{cell}" if cell[:1] in _FORMULA_STARTS and not DECIMAL.fullmatch(cell) else cell


@dataclass(frozen=True)
class _Piece:
    """Some of a file's rows, read."""

    lines: np.ndarray
    identifier: Column | None
    measured: np.ndarray
    problems: dict[int, str]
    visits: Visits | None  # Where values carry forward.


def _id_column(table: Table, spec: Spec, named: str | None) -> Column | None:
    stated = spec.data.patient_id
    if name := named or (stated if stated and table.has(stated) else None):
        return table.column(name)
    return likeliest_id(table.columns)


def _read_piece(
    table: Table, spec: Spec, features: list[Feature | None], id_column: str | None
) -> _Piece:
    identifier, data = _id_column(table, spec, id_column), spec.data
    measured = read_features(table, features)
    visits = None
    if data.patient_id and data.visit_date and _carries_forward(table, spec):
        patients = read_patients(table, data.patient_id)
        days = read_days(table, data.visit_date, data.date_format, may_be_blank=True)
        days[patients == ""] = np.nan
        days[list(table.problems or ())] = np.nan
        visits = Visits(measured, patients, days)
    return _Piece(table.lines, identifier, measured, table.problems or {}, visits)


def _carries_forward(table: Table, spec: Spec) -> bool:
    if not (spec.data.patient_id and spec.data.visit_date):
        return False
    if all(feature.carry_forward_days is None for feature in spec.features):
        return False
    for column in (spec.data.patient_id, spec.data.visit_date):
        if not table.has(column):
            table.file.say(f"it has no column {column}, so no value is carried forward.")
            return False
    return True


def _pieces_and_rows(
    predictor: Predictor, path: Path, id_column: str | None, reading: Reading
) -> Iterator[tuple[_Piece, np.ndarray]]:
    """Each piece, with the rows to score."""
    spec = predictor.spec
    size = _CELLS_A_PIECE // len(spec.features)
    tables = read_pieces(path, size, reading)
    first = next(tables)
    features = [as_found(first, feature) for feature in spec.features]
    _check_columns(predictor, first, np.array([feature is None for feature in features]))
    pieces = (_read_piece(table, spec, features, id_column) for table in chain([first], tables))
    if not (spec.data.patient_id and _carries_forward(first, spec)):
        return ((piece, piece.measured) for piece in pieces)
    # A patient's earlier visit may be anywhere in the file, so the ids are read once beforehand.
    again = read_pieces(path, size, replace(reading, say=lambda _: None))
    together = are_together(read_patients(table, spec.data.patient_id) for table in again)
    waiting: deque[_Piece] = deque()

    def visits() -> Iterator[Visits]:
        for piece in pieces:
            assert piece.visits is not None
            waiting.append(piece)
            yield piece.visits

    return ((waiting.popleft(), rows) for rows in carried_by_piece(visits(), spec, together))


def score_file(
    predictor: Predictor,
    path: Path,
    output: TextIO,
    id_column: str | None,
    factors: int,
    reading: Reading,
) -> None:
    writer, totals = csv.writer(output, lineterminator="\n"), Counter()
    factors, first_problem = min(factors, len(predictor.spec.features)), None

    def write(piece: _Piece, answers: Callable[[], dict]) -> None:
        columns = answers()
        if identifier := piece.identifier:
            copied = np.array(list(map(_as_text, identifier.texts)), object)[identifier.positions]
            columns = {_as_text(identifier.name): copied} | columns
        if not totals["written"]:
            writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
        totals.update(written=len(piece.lines))

    # The network runs on one piece while the last is written and the next is read.
    with ThreadPoolExecutor(1) as scorer:
        pending = deque()
        reading = reading.for_spec(predictor.spec)
        for piece, rows in _pieces_and_rows(predictor, path, id_column, reading):
            refusals = predictor.encoder.refusals(rows)
            problems = {row: in_words(errors) for row, errors in refusals.items()} | piece.problems
            totals.update(rows=len(rows), refused=len(problems))
            if problems and not first_problem:
                first_problem = f"line {piece.lines[min(problems)]}: {problems[min(problems)]}"
            answers = partial(_answers, predictor, piece, rows, problems, factors)
            if not factors:  # Those take minutes a piece, and a thread could not be interrupted.
                answers = scorer.submit(answers).result
            pending.append((piece, answers))
            if len(pending) > 1:
                write(*pending.popleft())
        write(*pending.popleft())
    summary = f"Scored {totals['rows'] - totals['refused']:,} of {totals['rows']:,} rows."
    if first_problem:
        summary += f" The error column says why not the others; the first is on {first_problem}"
    if totals["rows"] == totals["refused"]:
        raise AcsriskError(summary)
    reading.say(summary)


def _check_columns(predictor: Predictor, table: Table, absent: np.ndarray) -> None:
    if not absent.any():
        return
    names = ", ".join(feature.name for feature in compress(predictor.spec.features, absent))
    if predictor.encoder.completeness.refusals(absent[None]):
        raise AcsriskError(f"{table.path} lacks columns that the model cannot do without: {names}.")
    table.file.say(f"it has no column for {names}: taken as not measured.")


def _answers(
    predictor: Predictor, piece: _Piece, rows: np.ndarray, problems: dict[int, str], factors: int
) -> dict[str, Any]:
    """Output columns by name. A refused row has only its error."""
    names = np.array([feature.name for feature in predictor.spec.features])
    good = np.delete(np.arange(len(rows)), list(problems))
    answered, gaps = rows[good], np.isnan(rows[good])
    risks = predictor.risks(answered)
    found: dict[str, Any] = {}
    for outcome, own, threshold in zip(
        predictor.spec.outcomes, risks.T, predictor.thresholds, strict=True
    ):
        found[f"{outcome.name}Risk"] = list(map("{:.7f}".format, own.tolist()))
        found[f"{outcome.name}HighRisk"] = np.where(own >= threshold, "true", "false").tolist()
    if factors:
        typical = predictor.encoder.imputer.typical[None]
        sizes = [contributions(predictor, row, typical, 0).sizes for row in answered]
        sizes = np.reshape(sizes, answered.shape)
        for rank, features in enumerate(
            np.argsort(-np.abs(sizes), kind="stable").T[:factors], start=1
        ):
            found[f"factor{rank}"] = names[features].tolist()
            found[f"factor{rank}Contribution"] = [
                f"{size:.7f}" for size in sizes[range(len(good)), features]
            ]
    unmeasured = np.isnan(piece.measured[good]) if piece.visits else gaps
    found["imputed"] = _listed(names, unmeasured)
    found["outsideTrainingRange"] = _listed(names, predictor.encoder.unfamiliar(answered))
    columns = {name: np.full(len(rows), "", object) for name in [*found, "error"]}
    for name, values in found.items():
        columns[name][good] = values
    columns["error"][list(problems)] = list(map(_as_text, problems.values()))
    columns["warning"] = np.full(len(rows), "", object)
    columns["warning"][good[predictor.encoder.completeness.thin(gaps)]] = "THIN_FORM"
    if piece.visits:
        columns["carriedForward"] = np.full(len(rows), "", object)
        columns["carriedForward"][good] = _listed(names, unmeasured & ~gaps)
    return columns


def _listed(names: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each row, the names that it marks. Eight features at a time, from a table of texts."""
    listed = np.full(len(marked), "", object)
    marking = np.flatnonzero(marked.any(axis=1))
    eights = np.packbits(marked[marking], axis=1, bitorder="little").T
    parts = [
        _subsets(tuple(names[8 * position : 8 * position + 8].tolist()))[bits].tolist()
        for position, bits in enumerate(eights)
    ]
    listed[marking] = ["".join(own)[1:] for own in zip(*parts, strict=True)]
    return listed


@lru_cache
def _subsets(names: tuple[str, ...]) -> np.ndarray:
    """Every subset of the names, each after a space, at the index whose bits mark it."""
    texts = [""]
    for name in names:
        texts += [f"{text} {name}" for text in texts]
    return np.array(texts, object)
