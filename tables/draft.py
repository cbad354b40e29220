"""A first spec for a table, for its owner to edit."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..schemas.errors import AcsriskError, BadValue
from ..schemas.spec import SPEC_FORMAT
from ..schemas.values import BLANKS, DECIMAL, NO, YES, code_key, to_number
from .columns import is_blank, read_column
from .leaks import gives_away, numbers_the_rows, telling_gaps
from .table import Column, Table

_MAX_CATEGORIES = 30
_MAX_NUMERIC_CODES = 5


class _Unusable(Exception):
    """Why a column cannot be an input."""


def draft_spec(
    table: Table, outcome_names: Sequence[str], name: str, without: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """The spec as TOML, and a note for each column that it leaves out."""
    outcomes = [table.column(outcome) for outcome in outcome_names]
    unwanted = [*outcomes, *map(table.column, without)]
    inputs = [c for c in table.columns if not any(c is other for other in unwanted)]
    ids = [c for c in inputs if c.is_named_like_an_id and len(c.texts) > _MAX_CATEGORIES]
    lines = [
        "# A draft. Remove every feature that is not known when the prediction is made, then add",
        "# units, labels and clinically valid ranges, and each `direction` that is settled.",
        *_entries(format_version=SPEC_FORMAT, name=_identifier(name, set())),
        *_entries(intended_use="Not stated.", data_credit="Not stated."),
        "\n[network]",
        'architecture = "gated-tabtransformer"  # or "t2g-former"',
    ]
    if ids:
        lines += ["\n[data]", *_entries(patient_id=ids[0].name)]
    taken: set[str] = set()
    for column in outcomes:
        lines += ["\n[[outcomes]]", *_entries(name=_identifier(column.name, taken))]
        lines += [*_entries(column=column.name), *_outcome_codes(table, column)]
    notes, taken, kept = [], set(), []
    for column in inputs:
        try:
            if any(column is identifier for identifier in ids):
                raise _Unusable("it is an identifier")
            values = _feature_values(table, table.column(column.name))
        except _Unusable as reason:
            notes.append(f"Left out {_toml(column.name)}: {reason}.")
            continue
        kept.append(column)
        names = _entries(name=_identifier(column.name, taken), column=column.name)
        lines += ["\n[[features]]", *names, *values]
    if not taken:
        raise AcsriskError(" ".join([f"{table.path} has no column that can be an input.", *notes]))
    notes += [note for outcome in outcomes for note in _screen(table, kept, outcome)]
    return "\n".join([*lines, "", *(f"# {note}" for note in notes)]).rstrip() + "\n", notes


def _screen(table: Table, inputs: list[Column], outcome: Column) -> list[str]:
    """Whichever value means the event, so the outcome's commonest stands for none."""
    known = ~is_blank(table, outcome.name)
    labels = _as_numbers(table, outcome)[known]
    distinct, counts = np.unique(labels, return_counts=True)
    had = labels == distinct[1] if len(distinct) == 2 else labels != distinct[counts.argmax()]
    values = np.column_stack([_as_numbers(table, column)[known] for column in inputs])
    for column, own in zip(inputs, values.T, strict=True):
        if gives_away(own, had):
            raise AcsriskError(
                f"Column {column.name} all but equals the outcome {outcome.name}, so it cannot be "
                "a fair input. Leave it out with --without."
            )
    return telling_gaps([_toml(c.name) for c in inputs], np.isnan(values), _toml(outcome.name), had)


def _as_numbers(table: Table, column: Column) -> np.ndarray:
    """Numbers as they are, and other texts numbered in alphabetical order."""
    order = {
        key: float(key) if DECIMAL.fullmatch(key) else -1 - n
        for n, key in enumerate(sorted(_spellings(table, column), reverse=True))
    }
    return read_column(table, column.name, lambda text: order.get(code_key(text), math.nan))


def _toml(value: object) -> str:
    # JSON's strings, numbers and arrays are TOML's too.
    return json.dumps(value, ensure_ascii=False)


def _entries(**values: object) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in values.items()]


def _identifier(text: str, taken: set[str]) -> str:
    stem = re.sub(r"[^\w.-]+", "_", text).strip("_.-")[:60] or "column"
    name, copies = stem, 1
    while name.casefold() in taken:
        copies += 1
        name = f"{stem}_{copies}"
    taken.add(name.casefold())
    return name


def _spellings(table: Table, column: Column) -> dict[str, Counter[str]]:
    """Each distinct value in a column, with how often each spelling of it appears."""
    found: dict[str, Counter[str]] = {}
    for text, count in zip(column.texts, np.bincount(column.positions).tolist(), strict=True):
        if text.casefold() not in BLANKS:
            try:
                plain = table.plain(text)
            except BadValue:
                plain = text.replace(",", "")  # Reported, with its line, when it is read.
            found.setdefault(code_key(plain), Counter())[plain] += count
    return found


def _outcome_codes(table: Table, column: Column) -> list[str]:
    values = sorted(_spellings(table, column))
    if set(values) & YES and set(values) & NO and set(values) <= YES | NO:
        return []
    if not 2 <= len(values) <= _MAX_CATEGORIES:
        raise AcsriskError(
            f"{column.name} cannot be an outcome: it has {len(values)} distinct values. "
            "An outcome column says whether an event happened."
        )
    # Left unfinished on purpose: a guess could train the model on the opposite outcome.
    return [
        f"# Before training, say which of {_toml(values)} mean the event, and which mean none:",
        "# yes = [...]",
        "# no = [...]",
    ]


def _feature_values(table: Table, column: Column) -> list[str]:
    found = _spellings(table, column)
    numbers = sorted(float(key) for key in found if DECIMAL.fullmatch(key))
    if len(found) < 2:
        raise _Unusable("it has fewer than two values")
    whole = all(number.is_integer() for number in numbers)
    if len(numbers) == len(found) <= _MAX_NUMERIC_CODES and whole:
        return _entries(categories=sorted(found, key=float))
    if len(numbers) == len(found) or len(numbers) > max(_MAX_NUMERIC_CODES, len(found) / 2):
        stray = sorted(key for key in found if not DECIMAL.fullmatch(key))
        values = read_column(table, column.name, lambda text: _number_or_nan(text, stray))
        if numbers_the_rows(values):
            raise _Unusable("it numbers the rows")
        minimum, maximum = _room_for_the_next_patient(numbers[0], numbers[-1])
        advice = (
            f"# Also holds text such as {_toml(stray[:5])}: correct it or list it as `missing`."
        )
        return _entries(minimum=minimum, maximum=maximum) + ([advice] if stray else [])
    if len(found) > min(_MAX_CATEGORIES, len(table) / 2):
        raise _Unusable(f"it has {len(found)} different texts, like a name, date or note")
    return _entries(categories=[found[key].most_common(1)[0][0] for key in sorted(found)])


def _number_or_nan(text: str, stray: list[str]) -> float:
    return math.nan if text.casefold() in BLANKS or code_key(text) in stray else to_number(text)


def _room_for_the_next_patient(lowest: float, highest: float) -> tuple[float, float]:
    """The observed range, widened by its own length each way and rounded outwards."""
    span = highest - lowest
    decimals = -math.floor(math.log10(span))
    step = 10.0**-decimals
    minimum = round(math.floor((lowest - span) / step) * step, decimals)
    maximum = round(math.ceil((highest + span) / step) * step, decimals)
    return (max(minimum, 0.0) if lowest >= 0 else minimum), maximum
