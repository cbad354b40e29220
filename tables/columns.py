"""A table's cells as a spec's features, events, patients and dates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from ..schemas.errors import BadValue, quote, shorten
from ..schemas.features import Feature
from ..schemas.values import BLANKS, DECIMAL, NO, YES, code_key, to_number
from .table import Table


def read_column(
    table: Table, name: str, read: Callable[[str], float], known: np.ndarray | None = None
) -> np.ndarray:
    """`read` applied to each cell. One that it refuses is complained of, and is NaN.

    `known` spares it the column's texts for which that holds a value already.
    """
    column = table.column(name)
    values, refusals = np.full(len(column.texts), np.nan) if known is None else known, {}
    for position in np.flatnonzero(np.isnan(values)).tolist():
        try:
            values[position] = read(table.plain(column.texts[position]))
        except BadValue as bad:
            refusals[position] = bad.message
    for row in (
        np.flatnonzero(np.isin(column.positions, list(refusals))).tolist() if refusals else ()
    ):
        table.complain([row], name, refusals[column.positions[row]])
    return values[column.positions]


def as_found(table: Table, feature: Feature) -> Feature | None:
    """A published feature as this table has it: in its source columns, or under its own name."""
    if all(map(table.has, feature.flags.values() or [feature.source])):
        if feature.flags or not feature.categories:
            return feature
        # The cohort file's codes come first; labels that they leave free are read too.
        taken = {*feature.index_by_code, *map(code_key, feature.missing)}
        labels = _label_codes(feature, taken)
        codes = {c: (*feature.codes.get(c, [c]), *labels[c]) for c in feature.categories}
        return replace(feature, codes=codes)
    if table.has(feature.name):
        return replace(
            feature, column=None, flags={}, codes=_label_codes(feature, set()), missing=()
        )
    return None


def _label_codes(feature: Feature, taken: set[str]) -> dict[str, tuple[str, ...]]:
    free = {code_key(word): index for word, index in feature.index_by_label.items()}
    return {
        label: tuple(word for word in free if free[word] == index and word not in taken)
        for index, label in enumerate(feature.categories)
    }


def read_coded(
    table: Table, name: str, codes: dict[str, int], missing: Sequence[object] = ()
) -> np.ndarray:
    unmeasured = BLANKS | set(map(code_key, missing))

    def read(text: str) -> float:
        key = code_key(text)
        if key in codes:
            return codes[key]
        if key in unmeasured:
            return math.nan
        message = f"{quote(text)} is not one of: {shorten(', '.join(codes), 300)}."
        advice = " Correct it, or add it to the spec as a code or under `missing`."
        raise BadValue("UNKNOWN_CATEGORY", message + advice * (table.problems is None))

    return read_column(table, name, read)


def read_yes_no(
    table: Table,
    name: str,
    yes: frozenset[str] = YES,
    no: frozenset[str] = NO,
    missing: Sequence[object] = (),
) -> np.ndarray:
    codes = dict.fromkeys(sorted(no), 0) | dict.fromkeys(sorted(yes), 1)
    return read_coded(table, name, codes, missing)


def read_feature(table: Table, feature: Feature) -> np.ndarray:
    if feature.flags:
        return _read_flags(table, feature)
    if feature.is_categorical:
        return read_coded(table, feature.source, feature.index_by_code, feature.missing)
    unmeasured = BLANKS | set(map(code_key, feature.missing))

    def read(text: str) -> float:
        try:
            return math.nan if code_key(text) in unmeasured else feature.encode(text)
        except BadValue as bad:
            advice = " Correct it, or change the feature's range or `missing` codes in the spec."
            raise BadValue(bad.code, bad.message + advice * (table.problems is None)) from None

    numbers = table.plain_numbers(table.column(feature.source))
    doubtful = feature.rejects(numbers)
    for code in filter(DECIMAL.fullmatch, unmeasured):
        doubtful |= np.isclose(numbers, float(code))
    return read_column(table, feature.source, read, np.where(doubtful, np.nan, numbers))


def read_features(table: Table, features: Sequence[Feature | None]) -> np.ndarray:
    """[rows, features]; NaN throughout for one that the table lacks."""
    absent = np.full(len(table), np.nan)
    return np.column_stack([read_feature(table, f) if f else absent for f in features])


def _read_flags(table: Table, feature: Feature) -> np.ndarray:
    flags = np.column_stack(
        [read_yes_no(table, column, missing=feature.missing) for column in feature.flags.values()]
    )
    raised = (flags == 1).sum(axis=1)
    message = f"more than one of {', '.join(feature.flags.values())} is set, for one choice."
    table.complain(np.flatnonzero(raised > 1), None, message)
    flagged = np.array([feature.categories.index(label) for label in feature.flags])
    unflagged = [i for i, label in enumerate(feature.categories) if label not in feature.flags]
    otherwise = np.where(np.isnan(flags).any(axis=1), np.nan, unflagged[0] if unflagged else np.nan)
    return np.where(raised == 1, flagged[(flags == 1).argmax(axis=1)], otherwise)


def read_numbers(
    table: Table, name: str, least: float = -math.inf, most: float = math.inf
) -> np.ndarray:
    def read(text: str) -> float:
        if text.casefold() in BLANKS:
            return math.nan
        if not least <= (number := to_number(text)) <= most:
            raise BadValue("OUT_OF_RANGE", f"{quote(text)} is not from {least:g} to {most:g}.")
        return number

    return read_column(table, name, read)


def is_blank(table: Table, name: str) -> np.ndarray:
    column = table.column(name)
    return np.array([text.casefold() in BLANKS for text in column.texts])[column.positions]


def read_patients(table: Table, name: str) -> np.ndarray:
    """A number for each patient, the same on all their rows."""
    table.complain(np.flatnonzero(is_blank(table, name)), name, "the patient id is empty.")
    column = table.column(name)
    keys = np.array([text.casefold().removesuffix(".0") for text in column.texts], dtype=object)
    return pd.factorize(keys)[0][column.positions]


def read_days(table: Table, name: str, date_format: str | None) -> np.ndarray:
    """Dates as days on one scale."""

    def read(text: str) -> float:
        try:
            if date_format:
                return datetime.strptime(text, date_format).toordinal()
            return datetime.fromisoformat(text).toordinal()
        except ValueError:
            raise BadValue(
                "NOT_A_DATE",
                f"{quote(text)} is not a date like {date_format or '2024-01-31'}. "
                'State the format in the spec, such as date_format = "%d/%m/%Y" under [data].',
            ) from None

    return read_column(table, name, read)
