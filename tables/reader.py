"""CSV, TSV, xlsx and Parquet files, as people save them, to tables of text."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet

from ..schemas.errors import AcsriskError
from .delimited import HEAD_ROWS, DelimitedFile, Row
from .table import Column, Table


def read_table(path: Path) -> Table:
    """The whole file. Its first bad cell stops the work."""
    return next(_tables(path, None, tolerant=False))


def read_pieces(path: Path, rows: int) -> Iterator[Table]:
    """The file in constant memory. Bad cells are collected in each piece's `problems`."""
    return _tables(path, rows, tolerant=True)


def _tables(path: Path, size: int | None, tolerant: bool) -> Iterator[Table]:
    try:
        cells = _spreadsheet_rows(path)
        text = DelimitedFile(path) if cells is None else None
        rows = _filled(text.rows() if text else enumerate(cells or (), start=1))
        head = list(islice(rows, HEAD_ROWS))
        header = _header_position(head)
        if len(head) <= header + 1:
            raise AcsriskError(f"{path} needs a header and at least one row.")
        names = [name.strip() for name in head[header][1]]
        while not names[-1]:
            names.pop()
        body = chain(head[header + 1 :], rows)
        pieces = iter(lambda: list(islice(body, size)), [])
        for piece in text.pieces(head[header][0], names, size) if text else pieces:
            if isinstance(piece, tuple):
                lines, columns = piece
                yield Table(path, [c for c in columns if c.name], lines, {} if tolerant else None)
            elif piece := list(_filled(piece)):
                yield _table(path, names, piece, tolerant)
    except (ValueError, csv.Error, BadZipFile, KeyError) as error:
        # A decoding error's own text shows the bytes.
        reason = "save it as UTF-8" if isinstance(error, UnicodeError) else error
        raise AcsriskError(f"Cannot read {path} as {path.suffix or 'CSV'}: {reason}") from error


def _table(path: Path, names: list[str], piece: list[Row], tolerant: bool) -> Table:
    width, ragged = len(names), {}
    for row, (_, cells) in enumerate(piece):
        if len(cells) != width:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                ragged[row] = f"{len(cells)} cells under a header of {width}."
            cells[:] = (cells + [""] * width)[:width]
    grid = np.array([cells for _, cells in piece], dtype=object)
    columns = [_column(name, grid[:, index]) for index, name in enumerate(names) if name]
    table = Table(path, columns, np.array([line for line, _ in piece]), {} if tolerant else None)
    for row, message in ragged.items():
        table.complain([row], None, message)
    return table


def _column(name: str, cells: np.ndarray) -> Column:
    positions, distinct = pd.factorize(cells)
    return Column(name, [text.strip() for text in distinct], positions)


def _header_position(head: list[Row]) -> int:
    """The first row about as wide as the table: a title above it is narrower."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    # Not the widest row, which may be one with a stray delimiter.
    least = 0.75 * sorted(filled or [0])[len(filled) * 7 // 10]
    return next((row for row, count in enumerate(filled) if count >= least), 0)


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _spreadsheet_rows(path: Path) -> Iterator[list[str]] | None:
    """None for a file of text."""
    suffix = path.suffix.casefold()
    if suffix in (".xls", ".ods", ".numbers"):
        raise ValueError("save it as xlsx or CSV.")
    if suffix in (".parquet", ".pq"):
        return _parquet_rows(path)
    return _sheet_rows(path) if suffix in (".xlsx", ".xlsm") else None


def _parquet_rows(path: Path) -> Iterator[list[str]]:
    file = pyarrow.parquet.ParquetFile(path)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
    yield names
    for batch in file.iter_batches(4096, columns=names):
        frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
        yield from frame.astype("string").fillna("").to_numpy().tolist()


def _sheet_rows(path: Path) -> Iterator[list[str]]:
    book, width = openpyxl.load_workbook(path, read_only=True, data_only=True), 0
    try:
        sheet = book.worksheets[0]
        sheet.reset_dimensions()  # Some programs state them wrongly.
        for cells in sheet.iter_rows(values_only=True):
            width = max(width, len(cells))
            yield ["" if cell is None else str(cell) for cell in cells] + [""] * (
                width - len(cells)
            )
    finally:
        book.close()
