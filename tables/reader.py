"""CSV, TSV, xlsx and Parquet files, as people save them, to columns of text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import charset_normalizer
import numpy as np
import pandas as pd

from ..schemas.encoder import nearest
from ..schemas.errors import AcsriskError, BadValue, quote
from ..schemas.values import code_key, to_number

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 50
_COMMA_DECIMAL = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_POINT_DECIMAL = re.compile(r"[+-]?\d*\.\d+")
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Column:
    """Cells stored as their distinct texts, so that each text is interpreted once."""

    name: str
    texts: list[str]
    positions: np.ndarray  # [rows], into `texts`


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[Column]
    lines: np.ndarray  # [rows], each row's line in the file

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Column:
        """The column of that name, whatever its letter case and spacing."""
        exact = [column for column in self.columns if column.name == name]
        found = exact or [c for c in self.columns if code_key(c.name) == code_key(name)]
        if len(found) > 1:
            raise AcsriskError(f"{self.path} has {len(found)} columns named {name}.")
        if not found:
            close = nearest(name, [column.name for column in self.columns])
            raise AcsriskError(f"{self.path} has no column {name}. The nearest name is {close}.")
        return found[0]

    def only(self, rows: np.ndarray) -> "Table":
        columns = []
        for column in self.columns:
            used, positions = np.unique(column.positions[rows], return_inverse=True)
            columns.append(Column(column.name, [column.texts[i] for i in used], positions))
        return Table(self.path, columns, self.lines[rows])

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell of the file uses as a decimal mark beyond doubt."""
        texts = [t for column in self.columns for t in column.texts]
        return {
            mark
            for mark, pattern in ((",", _COMMA_DECIMAL), (".", _POINT_DECIMAL))
            if any(pattern.fullmatch(t) and not _DECIMAL_OR_THOUSANDS.fullmatch(t) for t in texts)
        }

    def plain(self, text: str) -> str:
        """A cell with its decimal comma, if it has one, as a point."""
        if _DECIMAL_OR_THOUSANDS.fullmatch(text) and ("," in text) != (
            self._decimal_marks == {","}
        ):
            raise BadValue(
                "AMBIGUOUS_NUMBER",
                f"{quote(text)} could be a decimal or thousands. "
                "Save the file with decimal points and no thousands separators.",
            )
        return text.replace(",", ".") if _COMMA_DECIMAL.fullmatch(text) else text

    def number(self, text: str) -> float:
        return to_number(self.plain(text))


def read_table(path: Path) -> Table:
    try:
        rows = [(line, cells) for line, cells in _rows(path) if any(map(str.strip, cells))]
    except (ValueError, csv.Error, BadZipFile, KeyError) as error:
        raise AcsriskError(f"Cannot read {path} as {path.suffix or 'CSV'}: {error}") from error
    header = _header_position(rows)
    if len(rows) <= header + 1:
        raise AcsriskError(f"{path} needs a header and at least one row.")
    names = [name.strip() for name in rows[header][1]]
    while not names[-1]:
        names.pop()
    body = rows[header + 1 :]
    for line, cells in body:
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            raise AcsriskError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(names)}."
            )
    cells = np.array([cells[: len(names)] for _, cells in body], dtype=object)
    columns = [_column(name, cells[:, index]) for index, name in enumerate(names) if name]
    return Table(path, columns, np.array([line for line, _ in body]))


def _column(name: str, cells: np.ndarray) -> Column:
    positions, distinct = pd.factorize(cells)
    return Column(name, [text.strip() for text in distinct], positions)


def _header_position(rows: list[_Row]) -> int:
    """The first row about as wide as the table: a title above it is narrower."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows[:_HEAD_ROWS]]
    # Not the widest row, which may be one with a stray delimiter.
    least = 0.75 * sorted(filled or [0])[len(filled) * 7 // 10]
    return next((row for row, count in enumerate(filled) if count >= least), 0)


def _rows(path: Path) -> Iterator[_Row]:
    suffix = path.suffix.casefold()
    if suffix in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=not any(frame.index.names))
        yield 1, [str(name) for name in frame.columns]
        yield from enumerate(frame.astype("string").fillna("").to_numpy().tolist(), start=2)
    elif suffix in (".xlsx", ".xlsm"):
        frame = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
        yield from enumerate(frame.fillna("").to_numpy().tolist(), start=1)
    elif suffix in (".xls", ".ods", ".numbers"):
        raise ValueError("save it as xlsx or CSV.")
    else:
        text = str(charset_normalizer.from_path(path).best() or "").removeprefix("\ufeff")
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=_delimiter(text), skipinitialspace=True
        )
        for cells in reader:
            yield reader.line_num, cells


def _delimiter(text: str) -> str:
    """The one that splits the header and most rows into the same, largest number of cells."""
    head = text[:500_000].splitlines()[:_HEAD_ROWS]

    def cells_in_agreement(delimiter: str) -> int:
        widths = [len(row) for row in csv.reader(head, delimiter=delimiter) if len(row) > 1]
        return max((widths.count(width) * 1000 + width for width in widths), default=0)

    return max(_DELIMITERS, key=cells_in_agreement)
