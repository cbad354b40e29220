"""The rows of a sheet or text file that are not patients: titles, headers, units and totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..schemas.values import BLANKS, DECIMAL, name_key
from .identifiers import identifies
from .table import UNSAVED_FORMULA, File, Table

HEAD_ROWS = 50
_MOST_ROWS_OF_UNITS = 3
_MOST_FOOTER_ROWS = 10
_NUMBERLIKE = re.compile(r"[<>≤≥=+\-\s]*[.,]?\d[\d.,\s]*(e[+-]?\d+)?%?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(?im)^((grand |sub-?)?totals?|sum|mean|average|median|gesamt|summe|mittelwert|moyenne|totale"
    r"|promedio|итого|[合总總小][计計]|平均值?|합계)( ?[:(].*)?$"
)

# The line on which it ends, and its cells.
Row = tuple[int, list[str]]


class Header(NamedTuple):
    names: list[str]  # Empty where a column has none.
    rows: int  # How many of the head's rows come before the first patient.


def find_header(head: Sequence[Row], file: File) -> Header:
    rows = [[unicodedata.normalize("NFC", cell.strip()) for cell in cells] for _, cells in head]
    position = _header_position(rows, file)
    names, end = rows[position], position + 1
    if position:
        names = _with_the_row_above(rows[position - 1], names, file.reading.sought)
    while end <= position + _MOST_ROWS_OF_UNITS and _is_no_patient(rows[end:], names):
        if any(lower and not upper for upper, lower in zip(names, rows[end], strict=False)):
            names = _with_the_row_below(names, rows[end])
            file.say(f"line {head[end][0]} is a second header row.")
        else:
            file.say(f"line {head[end][0]} holds units or descriptions, and is left out.")
        end += 1
    return Header(names, end)


def _header_position(rows: Sequence[list[str]], file: File) -> int:
    """The first row that names the most sought columns. A title is narrower than the table."""
    filled = [sum(map(bool, cells)) for cells in rows]
    # Not the widest row, which may be one with a stray delimiter.
    least = 0.75 * sorted(filled)[len(filled) * 7 // 10]
    return max(
        range(len(rows)), key=lambda row: (file.reading.found_in(rows[row]), filled[row] >= least)
    )


def _is_grouped(upper: list[str], lower: list[str], index: int) -> bool:
    """Whether one heading spans this column and a neighbour."""
    return any(lower[i] and not upper[i] for i in range(index, min(index + 2, len(upper))))


def _as_wide(cells: list[str], other: list[str]) -> list[str]:
    return (cells + [""] * len(other))[: len(other)]


def _with_the_row_above(upper: list[str], names: list[str], sought: frozenset[str]) -> list[str]:
    upper, joined = _as_wide(upper, names), list(names)
    for index, (above, name) in enumerate(zip(upper, names, strict=True)):
        is_the_name = name_key(above) in sought and name_key(name) not in sought
        if not name or (is_the_name and not _is_grouped(upper, names, index)):
            joined[index] = above
    return _told_apart(joined, upper)


def _with_the_row_below(names: list[str], lower: list[str]) -> list[str]:
    lower = _as_wide(lower, names)
    joined = [
        (lower[index] or name) if _is_grouped(names, lower, index) else name
        for index, name in enumerate(names)
    ]
    return _told_apart(joined, names)


def _told_apart(names: list[str], headings: list[str]) -> list[str]:
    """A name that stands under two headings gets its heading before it."""
    heading, longer = "", []
    for name, own in zip(names, headings, strict=True):
        heading = own or heading
        longer.append(f"{heading} {name}".strip())
    counts, longer_counts = Counter(names), Counter(longer)
    return [
        long if name and counts[name] > 1 and longer_counts[long] == 1 else name
        for name, long in zip(names, longer, strict=True)
    ]


def _is_number(cell: str) -> bool:
    return cell == UNSAVED_FORMULA or _NUMBERLIKE.fullmatch(cell) is not None


def _is_no_patient(rows: Sequence[list[str]], names: list[str]) -> bool:
    """Whether the first row has words, and no number, wherever those below it have numbers."""
    if len(rows) < 2:
        return False
    own, *below = (_as_wide(cells, names) for cells in rows)
    over_numbers = []
    for index, cell in enumerate(own):
        values = [cells[index] for cells in below if cells[index].casefold() not in BLANKS]
        if values and sum(map(_is_number, values)) >= 0.6 * len(values):
            over_numbers.append(cell)
        elif identifies(names[index]) is not None and any(map(str.isdigit, cell)):
            return False
    is_dashes = all(cell.casefold() in BLANKS for cell in own)
    has_words = is_dashes or any(cell.casefold() not in BLANKS for cell in over_numbers)
    is_telling = len(over_numbers) > 1 or not all(own)
    return has_words and is_telling and not any(map(_is_number, over_numbers))


def without_summaries(table: Table, is_first: bool, is_last: bool) -> Table:
    """One piece of a file, without repeated headers, totals and closing remarks."""
    reasons = _repeated_headers(table) | _totals_among_ids(table)
    row = len(table) - 1
    while is_last and row > max(0, len(table) - 1 - _MOST_FOOTER_ROWS):
        reason = reasons.get(row) or _footer(table, row, is_whole_file=is_first)
        if not reason:
            break
        reasons[row] = reason
        row -= 1
    for row, reason in sorted(reasons.items()):
        table.file.say(f"line {table.lines[row]} {reason}, and is left out.")
    return table.only(~np.isin(np.arange(len(table)), list(reasons))) if reasons else table


def _repeated_headers(table: Table) -> dict[int, str]:
    repeats = np.ones(len(table), bool)
    for column in table.columns[:3]:
        if column.name not in column.texts:
            return {}
        repeats &= column.positions == column.texts.index(column.name)
    return dict.fromkeys(np.flatnonzero(repeats).tolist(), "repeats the header")


def _totals_among_ids(table: Table) -> dict[int, str]:
    """In any other column, `total` may be a category."""
    first = table.columns[0]
    if identifies(first.name) is None or not _SUMMARY.search("\n".join(first.texts)):
        return {}
    is_label = np.array([_SUMMARY.fullmatch(text) is not None for text in first.texts])
    return dict.fromkeys(np.flatnonzero(is_label[first.positions]).tolist(), "is a totals row")


def _footer(table: Table, row: int, is_whole_file: bool) -> str | None:
    filled = [column for column in table.columns if column[row]]
    if not filled:
        return "has nothing under a named column"
    label, has_gaps = filled[0], len(filled) < len(table.columns)
    is_unique = label.counts[label.positions[row]] == 1
    if _SUMMARY.fullmatch(label[row]) and is_unique and (has_gaps or len(table) > HEAD_ROWS):
        return "is a totals row"
    if (
        len(filled) == 1 < len(table.columns) - 1
        and label is table.columns[0]
        and " " in label[row]
    ):
        return "is a remark"
    if is_whole_file and has_gaps and _sums_the_rest(table, row):
        return "is a totals row"
    return None


def _sums_the_rest(table: Table, row: int) -> bool:
    for column in table.columns:
        if not DECIMAL.fullmatch(column[row]):
            continue
        numbers = [float(text) if DECIMAL.fullmatch(text) else 0 for text in column.texts]
        above = np.array(numbers)[column.positions[:row]]
        # Among a few values, or signed ones, one can equal the sum of the others by chance.
        is_telling = (above > 0).sum() >= 10 and above.min() >= 0
        if is_telling and np.isclose(above.sum(), float(column[row]), rtol=1e-9):
            return True
    return False
