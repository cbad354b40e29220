"""Delimited text, in any of the encodings and delimiters that spreadsheets save."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow
import pyarrow.csv

from ..schemas.errors import AcsriskError
from .margins import HEAD_ROWS, Row
from .table import Column, File
from .typed import Grid

_DELIMITERS = ",;\t|"
# Among all the encodings there are, short files are often taken for the wrong one.
_LEGACY_ENCODINGS = ["cp1252", "gb18030", "big5"]
_SAMPLE_BYTES = _BLOCK_BYTES = 4 << 20
_DISTINCT_TEXTS = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())

# A long note must not stop the work, and a quote that is left open must not fill the memory.
csv.field_size_limit(_BLOCK_BYTES)


class DelimitedFile:
    """It may be compressed, if its suffix says so."""

    def __init__(self, file: File) -> None:
        self._path = file.path
        self._encoding = file.reading.encoding or _encoding(file)
        with self._open() as text:
            head = list(islice(text, HEAD_ROWS))
        self._delimiter, self._width = _delimiter(head)
        file.is_comma_separated = self._delimiter == ","
        # In prose a comma has a space after it. Between cells it has none, in most files.
        is_spaced = all(f"{self._delimiter} " in line for line in head if self._delimiter in line)
        self._between_cells = re.compile(
            re.escape(self._delimiter) + ("" if is_spaced else "(?! )")
        )

    def _open(self) -> TextIO:
        stream = pyarrow.input_stream(self._path)
        text = io.TextIOWrapper(io.BufferedReader(stream), self._encoding, newline="")
        if text.buffer.peek(3).startswith(codecs.BOM_UTF8):
            text.reconfigure(encoding="utf-8-sig")
        return text

    def _split(self, lines: Iterable[str], before: int) -> Iterator[Row]:
        own: list[str] = []  # The lines of the row that is being read.

        def noted() -> Iterator[str]:
            for line in lines:
                own.append(line)
                yield line

        try:
            for cells in csv.reader(noted(), delimiter=self._delimiter, skipinitialspace=True):
                if len(own) > 1:
                    self._check_spanning_row(own, cells)
                before += len(own)
                own.clear()
                yield before, cells
        except csv.Error as error:
            raise AcsriskError(
                f"{self._path}, line {before + 1}: a quote is opened and not closed, so it would "
                "swallow the rows after it. Remove it, or close it."
            ) from error

    def _check_spanning_row(self, lines: list[str], cells: list[str]) -> None:
        """Raises csv.Error unless the line breaks are within a note that is properly quoted."""
        list(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
        # A second stray quote can close the first. What lies between is then shaped like rows.
        for cell in cells:
            counts = [len(self._between_cells.findall(line)) for line in cell.splitlines()]
            ends = counts[0] + counts[-1] if len(counts) > 1 else 0
            if max([ends, *counts[1:-1]]) >= max(self._width - 1, 1):
                raise csv.Error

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


def _encoding(file: File) -> str:
    with pyarrow.input_stream(file.path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        # Not in the middle of a character. A line feed in UTF-16 has a second byte.
        sample = sample[: sample.rfind(b"\n") & ~1 if b"\0" in sample else sample.rfind(b"\n")]
    usual = file.reading.usual.encoding
    candidates = ["utf_8", "utf_16", *([usual] if usual else _LEGACY_ENCODINGS)]
    matches = charset_normalizer.from_bytes(sample, threshold=1, cp_isolation=candidates)
    # Text that is valid UTF-8 is UTF-8, however unusual its words look.
    if not matches or any("utf_8" in match.could_be_from_charset for match in matches):
        return "utf-8"
    chosen = matches[0].encoding
    if not matches[0].bom:
        file.say(f"it is not UTF-8, and is read as {chosen}. If it is not that, give --encoding.")
    return chosen


def _delimiter(head: list[str]) -> tuple[str, int]:
    """The one that splits most lines into the same, largest number of cells; and that number."""

    def cells_in_agreement(delimiter: str) -> tuple[int, int]:
        widths = [len(row) for row in csv.reader(head, delimiter=delimiter) if len(row) > 1]
        return max(((widths.count(width), width) for width in widths), default=(0, 0))

    delimiter = max(_DELIMITERS, key=cells_in_agreement)
    return delimiter, cells_in_agreement(delimiter)[1]
