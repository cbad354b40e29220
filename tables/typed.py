"""Files whose columns have types: Parquet, and those of SPSS, Stata and SAS."""

import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from ..schemas.values import code_key
from .table import Column

# Suffix -> pyreadstat's function.
STATISTICAL_FORMATS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_NO_TEXT = "(neither text nor a number)"

# The lines of its rows, counted as if a header were line 1, and its columns.
Grid = tuple[np.ndarray, list[Column]]


def parquet_pieces(path: Path, size: int | None) -> Iterator[Grid]:
    file = pyarrow.parquet.ParquetFile(path)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
    # pandas stores evenly spaced ids as a note, and not as a column.
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    ranges = [index for index in indexes if isinstance(index, dict) and index["name"]]
    start = 0
    for batch in file.iter_batches(size) if size else [file.read()]:
        rows = np.arange(start, start := start + len(batch))
        columns = [
            _column(str(own["name"]), pyarrow.array(own["start"] + own["step"] * rows))
            for own in ranges
        ]
        pairs = zip(batch.column_names, batch.columns, strict=True)
        yield rows + 2, columns + [_column(name, cells) for name, cells in pairs if name in names]


def statistical_pieces(path: Path, size: int | None) -> Iterator[Grid]:
    import pyreadstat

    # SAS keeps value labels in a file of their own.
    catalogue, suffix = path.with_suffix(".sas7bcat"), path.suffix.casefold()
    has_catalogue = suffix == ".sas7bdat" and catalogue.exists()
    options = {"catalog_file": str(catalogue)} if has_catalogue else {}
    frame, described = getattr(pyreadstat, STATISTICAL_FORMATS[suffix])(str(path), **options)
    labels = described.variable_value_labels
    columns = [_labelled(_column(name, _array(frame[name])), labels.get(name)) for name in frame]
    for start in range(0, len(frame), size or max(len(frame), 1)):
        rows = np.arange(start, min(start + (size or len(frame)), len(frame)))
        yield rows + 2, [column.only(rows) for column in columns]


def _array(values: Any) -> pyarrow.Array:
    try:
        return pyarrow.array(values, from_pandas=True)
    except pyarrow.ArrowException:  # Labels mixed with numbers.
        return pyarrow.array(values.astype("string"), from_pandas=True)


def _column(name: str, cells: Any) -> Column:
    name = unicodedata.normalize("NFC", name.strip())
    if isinstance(cells, pyarrow.ChunkedArray):
        cells = cells.combine_chunks()
    if pyarrow.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_float = pyarrow.types.is_floating(cells.type)
    if is_float:
        with suppress(pyarrow.ArrowException):  # If all are whole, as ids with a gap are.
            cells = cells.cast("int64")
    try:
        # A duration would become a count of nanoseconds.
        texts = None if pyarrow.types.is_duration(cells.type) else cells.cast("large_string")
    except pyarrow.ArrowException:
        texts = None
    if texts is None:
        return Column(name, [_NO_TEXT], np.zeros(len(cells), int))
    encoded = texts.fill_null("").dictionary_encode()
    distinct = [text.strip() for text in encoded.dictionary.to_numpy(False)]
    typed = is_float or pyarrow.types.is_decimal(cells.type)
    return Column(name, distinct, encoded.indices.to_numpy(), typed)


def _labelled(column: Column, labels: Mapping[Any, str] | None) -> Column:
    if not labels:
        return column
    by_code = {code_key(code): label.strip() for code, label in labels.items()}
    texts = [by_code.get(code_key(code), code) for code in column.texts]
    return replace(column, texts=texts, codes=column.texts)
