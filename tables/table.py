"""Rows of a file as named columns of text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute

from ..schemas.errors import AcsriskError, BadValue, nearest, quote
from ..schemas.values import NARROW, name_key

# Its functions are made at import, where a type checker does not see them.
arrow: Any = pyarrow.compute
_COMMA_DECIMAL = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_POINT_DECIMAL = re.compile(r"[+-]?\d*\.\d+")
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|mrn|seqn)|patient(id)?|subject(id)?)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Column:
    """Cells stored as their distinct texts, so that each text is interpreted once."""

    name: str
    texts: list[str]
    positions: np.ndarray  # [rows], into `texts`

    @property
    def is_named_like_an_id(self) -> bool:
        return _ID_NAME.fullmatch(self.name) is not None


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[Column]
    lines: np.ndarray  # [rows], each row's line in the file
    # Row -> its first problem. Without this, a problem is raised.
    problems: dict[int, str] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def complain(self, rows: Iterable[int], column: str | None, message: str) -> None:
        for row in rows:
            if self.problems is None:
                place = f"line {self.lines[row]}" + (f", column {column}" if column else "")
                raise AcsriskError(f"{self.path}, {place}: {message}")
            self.problems.setdefault(int(row), f"{column}: {message}" if column else message)

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(name_key(column.name), []).append(column)
        return found

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def column(self, name: str) -> Column:
        """The column of that name, whatever its letter case and spacing."""
        if not self.has(name):
            close = nearest(name, [column.name for column in self.columns])
            raise AcsriskError(f"{self.path} has no column {name}. The nearest name is {close}.")
        alike = self._by_key[name_key(name)]
        found = [column for column in alike if column.name == name] or alike
        if len(found) > 1:
            raise AcsriskError(f"{self.path} has {len(found)} columns named {name}.")
        return found[0]

    def only(self, rows: np.ndarray) -> "Table":
        columns = []
        for column in self.columns:
            used, positions = np.unique(column.positions[rows], return_inverse=True)
            columns.append(Column(column.name, [column.texts[i] for i in used], positions))
        return Table(self.path, columns, self.lines[rows])

    def at(self, lines: np.ndarray) -> "Table":
        return self.only(np.isin(self.lines, lines))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """Whether, of the cells that leave no doubt, some have a decimal comma and none a point."""

        def shows(mark: str, pattern: re.Pattern) -> bool:
            texts = (
                t for column in self.columns if mark in "".join(column.texts) for t in column.texts
            )
            return any(
                pattern.fullmatch(t) and not _DECIMAL_OR_THOUSANDS.fullmatch(t) for t in texts
            )

        return not shows(".", _POINT_DECIMAL) and shows(",", _COMMA_DECIMAL)

    def plain(self, text: str) -> str:
        """A cell with its decimal comma, if it has one, as a point."""
        text = text if text.isascii() else text.translate(NARROW)
        if _DECIMAL_OR_THOUSANDS.fullmatch(text) and ("," in text) != self._has_decimal_commas:
            raise BadValue(
                "AMBIGUOUS_NUMBER",
                f"{quote(text)} could be a decimal or thousands. "
                "Save the file with decimal points and no thousands separators.",
            )
        return text.replace(",", ".") if "," in text and _COMMA_DECIMAL.fullmatch(text) else text

    def plain_numbers(self, column: Column) -> np.ndarray:
        """[texts]: each one's number if it is only digits and this table's decimal mark, or NaN."""
        mark, texts = (
            "," if self._has_decimal_commas else ".",
            pyarrow.array(column.texts, "string"),
        )
        is_plain = arrow.match_substring_regex(texts, f"^-?[0-9]{{1,20}}([{mark}][0-9]{{1,20}})?$")
        plain = arrow.if_else(is_plain, arrow.replace_substring(texts, mark, "."), "nan")
        return plain.cast("float64").to_numpy()
