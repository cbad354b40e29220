"""Delimited text, in any of the encodings and delimiters that spreadsheets save."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow
import pyarrow.csv

from .table import Column

HEAD_ROWS = 50
_DELIMITERS = ",;\t|"
# Among all the encodings there are, short files are often taken for the wrong one.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030", "big5"]
_SAMPLE_BYTES = _BLOCK_BYTES = 4 << 20
_DISTINCT_TEXTS = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())

# The line on which it ends, and its cells.
Row = tuple[int, list[str]]
# The lines of its rows, and its columns.
Grid = tuple[np.ndarray, list[Column]]


class DelimitedFile:
    def __init__(self, path: Path) -> None:
        self._path, self._encoding = path, _encoding(path)
        with self._open() as text:
            self._delimiter = _delimiter(list(islice(text, HEAD_ROWS)))

    def _open(self) -> TextIO:
        return self._path.open(encoding=self._encoding, newline="")

    def _split(self, lines: Iterable[str], before: int) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        return ((before + reader.line_num, cells) for cells in reader)

    def rows(self) -> Iterator[Row]:
        with self._open() as text:
            yield from self._split(text, 0)

    def pieces(self, after: int, names: list[str], size: int | None) -> Iterator[Grid | list[Row]]:
        """What follows line `after`, about `size` lines at a time; as rows where uneven."""
        with self._open() as text:
            lines = islice(text, after, None)
            while block := list(islice(lines, size)):
                end = after + len(block)
                if columns := self._even_columns(block, names):
                    yield np.arange(after, end) + 1, columns
                    after = end
                    continue
                rows = []
                for row in self._split(chain(block, lines), after):
                    rows.append(row)
                    if (after := row[0]) >= end:
                        break
                yield rows

    def _even_columns(self, lines: list[str], names: list[str]) -> list[Column] | None:
        """Ten times as fast, but only if each line is one whole row that is not blank."""
        # A quote that is left open swallows this last row.
        text = "".join(lines).removesuffix("\n") + "\n" + self._delimiter.join("x" * len(names))
        if ' "' in text:  # Arrow takes a quote after a space for part of the cell.
            return None
        keys = list(map(str, range(len(names))))
        try:
            table = pyarrow.csv.read_csv(
                pyarrow.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=_BLOCK_BYTES, column_names=keys
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, _DISTINCT_TEXTS)),
            )
        except pyarrow.ArrowInvalid:
            return None
        if len(table) != len(lines) + 1:
            return None
        columns, blank = [], np.ones(len(lines), bool)
        for name, cells in zip(names, table.combine_chunks().columns, strict=True):
            positions = cells.chunk(0).indices.to_numpy()[:-1]
            texts = cells.chunk(0).dictionary[: positions.max() + 1].to_numpy(False).tolist()
            columns.append(Column(name, list(map(str.strip, texts)), positions))
            if blank.any():
                blank &= (np.array(columns[-1].texts, object) == "")[positions]
        return None if blank.any() else columns


def _encoding(path: Path) -> str:
    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rpartition(b"\n")[0]  # Not in the middle of a character.
    matches = charset_normalizer.from_bytes(sample, threshold=1, cp_isolation=_ENCODINGS)
    # Text that is valid UTF-8 is UTF-8, however unusual its words look.
    is_utf8 = not matches or any("utf_8" in match.could_be_from_charset for match in matches)
    return "utf-8-sig" if is_utf8 else matches[0].encoding


def _delimiter(head: list[str]) -> str:
    """The one that splits the header and most rows into the same, largest number of cells."""

    def cells_in_agreement(delimiter: str) -> tuple[int, int]:
        widths = [len(row) for row in csv.reader(head, delimiter=delimiter) if len(row) > 1]
        return max(((widths.count(width), width) for width in widths), default=(0, 0))

    return max(_DELIMITERS, key=cells_in_agreement)
