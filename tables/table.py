"""Rows of a file as named columns of text."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from ..schemas.errors import AcsriskError, nearest
from ..schemas.values import name_key
from .notation import Notation
from .reading import Reading

# Stands in a workbook's cell that no spreadsheet program has calculated.
UNSAVED_FORMULA = "(a formula with no saved value)"
UNSAVED_FORMULA_ADVICE = (
    "This formula has no saved value. Open the workbook in a spreadsheet program, and save it."
)


@dataclass(frozen=True)
class Column:
    """Cells stored as their distinct texts, so that each text is interpreted once."""

    name: str
    texts: list[str]
    positions: np.ndarray  # [rows], into `texts`
    # For all texts or for each: whether the file holds a number there, which is never ambiguous.
    typed: np.ndarray | bool = False
    # Where `texts` are value labels: the code behind each.
    codes: list[str] | None = None

    def __getitem__(self, row: int) -> str:
        return self.texts[self.positions[row]]

    @property
    def counts(self) -> np.ndarray:
        """For each text, how many rows have it."""
        return np.bincount(self.positions, minlength=len(self.texts))

    def by_codes(self) -> Column:
        return replace(self, texts=self.codes, codes=None) if self.codes else self

    def only(self, rows: np.ndarray) -> Column:
        used, positions = np.unique(self.positions[rows], return_inverse=True)
        typed = self.typed if isinstance(self.typed, bool) else self.typed[used]
        codes = [self.codes[index] for index in used] if self.codes else None
        return Column(self.name, [self.texts[index] for index in used], positions, typed, codes)


@dataclass
class File:
    """What all the pieces of one file share."""

    path: Path
    reading: Reading
    is_comma_separated: bool = False
    _notations: dict[str, Notation] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    def say(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self.reading.say(f"{self.path}: {note}")

    def notation(self, column: Column) -> Notation:
        """The column's, having learned from these cells and those of earlier pieces."""
        stated = self.reading.decimal or self.reading.usual.decimal
        notation = self._notations.setdefault(
            column.name, Notation(stated, self.is_comma_separated)
        )
        is_text = ~np.broadcast_to(column.typed, len(column.texts))
        notation.learn(column.texts if is_text.all() else list(compress(column.texts, is_text)))
        return notation


@dataclass(frozen=True)
class Table:
    file: File
    columns: list[Column]
    lines: np.ndarray  # [rows], each row's line in the file
    # Row -> its first problem. Without this, a problem is raised.
    problems: dict[int, str] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def path(self) -> Path:
        return self.file.path

    def complain(self, rows: Iterable[int], column: str | None, message: str) -> None:
        for row in rows:
            if self.problems is None:
                place = f"line {self.lines[row]}" + (f", column {column}" if column else "")
                raise AcsriskError(f"{self.path}, {place}: {message}")
            self.problems.setdefault(int(row), f"{column}: {message}" if column else message)

    def strict(self) -> Table:
        """Raises its first problem, and any later one."""
        strict = replace(self, problems=None)
        for row, message in sorted((self.problems or {}).items()):
            strict.complain([row], None, message)
        return strict

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(name_key(column.name), []).append(column)
        return found

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def columns_named(self, name: str) -> list[Column]:
        """Whatever their letter case and spacing, unless some have exactly that name."""
        if not self.has(name):
            close = nearest(name, [column.name for column in self.columns])
            raise AcsriskError(f"{self.path} has no column {name}. The nearest name is {close}.")
        alike = self._by_key[name_key(name)]
        return [column for column in alike if column.name == name] or alike

    def column(self, name: str) -> Column:
        found = self.columns_named(name)
        if len(found) > 1:
            raise AcsriskError(f"{self.path} has {len(found)} columns named {name}.")
        return found[0]

    def only(self, rows: np.ndarray) -> Table:
        """`rows` is Boolean."""
        problems = self.problems
        if problems is not None:
            renumbered = rows.cumsum() - 1
            problems = {int(renumbered[row]): text for row, text in problems.items() if rows[row]}
        columns = [column.only(rows) for column in self.columns]
        return Table(self.file, columns, self.lines[rows], problems)

    def at(self, lines: np.ndarray) -> Table:
        return self.only(np.isin(self.lines, lines))
