"""An xlsx workbook's sheet, as rows of the texts that its user sees."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO
from zipfile import ZipFile

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from ..schemas.errors import AcsriskError
from .margins import HEAD_ROWS, Row
from .table import UNSAVED_FORMULA, File

_BLOCK_BYTES = 4 << 20
# openpyxl's streaming mode shows neither of these, and its other mode holds every cell in memory.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"([^>]*)>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?'
)
_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
# Such as 00000000, 000-00-0000 and "P"0000.
_ID_FORMAT = re.compile(r'(?:"([^"]*)")?(00[0\\-]*0|00)')


class Number(str):
    """The text of a cell that holds a number."""


def sheet_rows(file: File) -> Iterator[Row]:
    """Every row is at least as wide as those before it."""
    # Its warnings are about styles, extensions and dates that are out of range.
    warnings.filterwarnings("ignore", module="openpyxl")
    with file.path.open("rb") as stream, closing(_open(stream)) as book:
        sheet = _choose_sheet(book, file)
        merged, unsaved = _merged_and_unsaved(file, sheet)
        copied: dict[int, tuple[str, int]] = {}  # Column -> a merged cell's text and last line.
        width = 0
        for line, cells in enumerate(sheet.iter_rows(), start=1):
            width = max(width, len(cells))
            texts = [*map(_shown, cells), *[""] * (width - len(cells))]
            for column in unsaved.get(line, ()):
                texts[column] = UNSAVED_FORMULA
            copied = {column: own for column, own in copied.items() if own[1] >= line}
            for column, (text, _) in copied.items():
                texts[column] = text
            for column, last_line in merged.get(line, ()):
                if column < width:
                    copied[column] = texts[column], last_line
            yield line, texts


def _open(stream: BinaryIO) -> openpyxl.Workbook:
    book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    sheet: Any
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs state them wrongly.
    return book


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    return _shown_number(value, cell.number_format if cell.has_style else "General")


@lru_cache(maxsize=1 << 16)
def _shown_number(value: float, style: str) -> Number:
    if "%" in _LITERALS.sub("", style):
        return Number(f"{value * 100:.15g}%")
    is_whole = value % 1 == 0
    if (padded := _ID_FORMAT.fullmatch(style)) and value >= 0 and is_whole:
        return Number((padded[1] or "") + _padded(int(value), padded[2].replace("\\", "")))
    return Number(int(value) if is_whole else value)


def _padded(number: int, zeros: str) -> str:
    digits = list(str(number))
    filled = [digits.pop() if place == "0" and digits else place for place in reversed(zeros)]
    return "".join([*digits, *reversed(filled)])


def _choose_sheet(book: openpyxl.Workbook, file: File) -> Any:
    reading, sheets = file.reading, book.worksheets
    if reading.sheet:
        for sheet in sheets:
            if sheet.title.casefold().strip() == reading.sheet.casefold().strip():
                return sheet
        raise AcsriskError(f"{file.path} has no sheet {reading.sheet}; it has: {_titles(sheets)}.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tables = _likeliest_tables(visible, file) if len(sheets) > 1 else visible
    chosen = [sheet for sheet in tables if sheet.title == reading.usual.sheet] or tables
    if len(chosen) != 1:
        found = f"several tables, on {_titles(chosen)}" if chosen else "no table on a visible sheet"
        raise AcsriskError(
            f"{file.path} has {found}. Choose with --sheet; its sheets are {_titles(sheets)}."
        )
    if len(sheets) > 1:
        others = _titles([sheet for sheet in sheets if sheet is not chosen[0]])
        file.say(f"sheet {_titles(chosen)} is read, and not {others}.")
    return chosen[0]


def _likeliest_tables(sheets: list[Any], file: File) -> list[Any]:
    """Those that hold a table with about as many of the sought columns as any."""
    found = []
    for sheet in sheets:
        filled = (
            [str(cell) for cell in cells if cell is not None]
            for cells in sheet.iter_rows(max_row=4 * HEAD_ROWS, values_only=True)
        )
        wide = list(islice((cells for cells in filled if len(cells) > 1), HEAD_ROWS))
        if len(wide) > 1:
            found.append((sheet, max(map(file.reading.found_in, wide[:-1]))))
    most = max((count for _, count in found), default=0)
    return [sheet for sheet, count in found if count >= most / 2]


def _titles(sheets: list[Any]) -> str:
    return ", ".join(
        repr(sheet.title) + ("" if sheet.sheet_state == "visible" else " (hidden)")
        for sheet in sheets
    )


def _merged_and_unsaved(
    file: File, sheet: Any
) -> tuple[dict[int, list[tuple[int, int]]], dict[int, list[int]]]:
    """By line: the (column, last line) of cells merged downwards, and the uncalculated columns."""
    merged: dict[int, list[tuple[int, int]]] = {}
    unsaved: dict[int, list[int]] = {}
    with ZipFile(file.path) as archive, archive.open(sheet._worksheet_path) as xml:
        # Libraries that calculate nothing ask for this, and some write 0 as each result.
        awaits_calculation = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        rest = b""
        while block := xml.read(_BLOCK_BYTES):
            rows, _, rest = (rest + block).rpartition(b"row>")
            formulas = _FORMULA.findall(rows) if b"<f" in rows else ()
            for place, attributes, value in formulas:
                is_empty = not value and b't="str"' not in attributes
                if is_empty or (awaits_calculation and value in (b"0", b"")):
                    line, column = coordinate_to_tuple(place.decode())
                    unsaved.setdefault(line, []).append(column - 1)
    for cells in _MERGED.findall(rest):  # They are listed after the last row.
        column, first, _, last = range_boundaries(cells.decode())
        if column and first and last and last > first:
            merged.setdefault(first, []).append((column - 1, last))
    return merged, unsaved
