"""Any supported file, as people save it, to tables of text."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from ..schemas.errors import AcsriskError, gist
from .delimited import DelimitedFile
from .margins import HEAD_ROWS, Header, Row, find_header, without_summaries
from .reading import Reading
from .table import Column, File, Table
from .typed import STATISTICAL_FORMATS, Grid, parquet_pieces, statistical_pieces
from .workbook import Number, sheet_rows

_WORKBOOKS = (".xlsx", ".xlsm")
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1"
_OLD_OR_ENCRYPTED_WORKBOOK = b"\xd0\xcf\x11\xe0"


def read_table(path: Path, reading: Reading | None = None, tolerant: bool = False) -> Table:
    """The whole file. Its first bad cell stops the work, unless it is `tolerant`."""
    (table,) = read_pieces(path, None, reading)
    return table if tolerant else table.strict()


def read_pieces(path: Path, rows: int | None, reading: Reading | None = None) -> Iterator[Table]:
    """The file, about so many rows at a time. Bad cells are collected in each one's `problems`."""
    is_empty = True
    try:
        for table in _tables(File(path, reading or Reading()), rows):
            if len(table):
                is_empty = False
                yield table
    except AcsriskError:
        raise
    except UnicodeError as error:  # Its own text shows the bytes.
        encoding = getattr(error, "encoding", "that encoding")
        raise AcsriskError(
            f"{path} is not all in {encoding}. State its encoding with --encoding, "
            "or save it as UTF-8."
        ) from error
    except Exception as error:  # Each format's library has errors of its own, with no common base.
        kind = path.suffix or "CSV"
        raise AcsriskError(f"Cannot read {path} as {kind}: {gist(error)}") from error
    if is_empty:
        raise _no_rows(path)


def _no_rows(path: Path) -> AcsriskError:
    return AcsriskError(f"{path} needs a header and at least one row.")


def _tables(file: File, size: int | None) -> Iterator[Table]:
    path, suffix = file.path, file.path.suffix.casefold()
    with path.open("rb") as stream:
        start = stream.read(4)
    if start == _OLD_OR_ENCRYPTED_WORKBOOK or suffix in (".ods", ".numbers", ".xlsb", ".zip"):
        raise AcsriskError(f"Cannot read {path}: save it as xlsx, with no password, or as CSV.")
    if suffix in _WORKBOOKS or start == _ZIP:
        if suffix not in _WORKBOOKS:
            file.say("it is not text, and is read as an xlsx workbook.")
        return _trimmed(_sheet_pieces(file, size))
    if file.reading.sheet:
        raise AcsriskError(f"{path} is not a workbook, so it has no sheet to choose.")
    if suffix in (".parquet", ".pq") or start == _PARQUET:
        return _typed_tables(file, parquet_pieces(path, size))
    if suffix in STATISTICAL_FORMATS:
        return _typed_tables(file, statistical_pieces(path, size))
    return _trimmed(_text_pieces(file, size))


def _typed_tables(file: File, pieces: Iterable[Grid]) -> Iterator[Table]:
    return (Table(file, columns, lines, {}) for lines, columns in pieces)


def _trimmed(pieces: Iterable[Table]) -> Iterator[Table]:
    for number, (table, following) in enumerate(pairwise(chain(pieces, [None]))):
        if table is not None:
            yield without_summaries(table, is_first=not number, is_last=following is None)


def _head(file: File, rows: Iterator[Row]) -> tuple[list[Row], Header]:
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise _no_rows(file.path)
    return head, find_header(head, file)


def _sheet_pieces(file: File, size: int | None) -> Iterator[Table]:
    rows = _filled(sheet_rows(file))
    head, header = _head(file, rows)
    body, width = chain(head[header.rows :], rows), len(header.names)
    while piece := list(islice(body, size)):
        # A sheet's cells cannot slip sideways, so what is beside the table is only a side note.
        yield _table(file, header.names, [(line, cells[:width]) for line, cells in piece])


def _text_pieces(file: File, size: int | None) -> Iterator[Table]:
    text = DelimitedFile(file)
    head, header = _head(file, _filled(text.rows()))
    for piece in text.pieces(head[header.rows - 1][0], header.names, size):
        if isinstance(piece, tuple):
            lines, columns = piece
            yield Table(file, [column for column in columns if column.name], lines, {})
        elif rows := list(_filled(piece)):
            yield _table(file, header.names, rows)


def _table(file: File, names: list[str], piece: list[Row]) -> Table:
    width = 1 + max(index for index, name in enumerate(names) if name)
    ragged = {}
    for row, (_, cells) in enumerate(piece):
        overflows = len(cells) != len(names) and any(map(str.strip, cells[width:]))
        if len(cells) < width or overflows:
            ragged[row] = f"{len(cells)} cells under a header of {width}."
        if len(cells) != width:
            cells[:] = (cells + [""] * width)[:width]
    grid = np.array([cells for _, cells in piece], dtype=object)
    columns = [_column(name, grid[:, index]) for index, name in enumerate(names) if name]
    return Table(file, columns, np.array([line for line, _ in piece]), ragged)


def _column(name: str, cells: np.ndarray) -> Column:
    positions, distinct = pd.factorize(cells)
    typed = np.array([isinstance(text, Number) for text in distinct])
    return Column(name, [text.strip() for text in distinct], positions, typed)


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))
