"""What a typed or stored value plainly means."""

import math
import re
from numbers import Real

import numpy as np

from .errors import BadValue, quote

YES = frozenset({"1", "yes", "true", "y"})
NO = frozenset({"0", "no", "false", "n"})
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "."})

# Full-width letters and digits, as East Asian keyboards type them. NFKC would also turn 10² to 102.
NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}

# Stricter than float(), which also reads "1_000", "nan" and "infinity".
DECIMAL = re.compile(r"[+-]?([0-9]{1,64}(\.[0-9]{0,64})?|\.[0-9]{1,64})([eE][+-]?[0-9]{1,4})?")


def to_number(value: object) -> float:
    """A finite number, from a number or its decimal text."""
    if type(value) in (float, int):
        readable = True
    elif isinstance(value, str):
        readable = DECIMAL.fullmatch(value.strip()) is not None
    else:
        readable = isinstance(value, Real) and not isinstance(value, bool)
    if not readable:
        raise BadValue("NOT_A_NUMBER", f"{quote(value)} is not a number.")
    try:
        number = float(value)  # pyright: ignore[reportArgumentType]
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise BadValue("NOT_FINITE", "Must be a finite number; send null if it was not measured.")
    return number


def name_key(name: str) -> str:
    """`Heart rate`, `heart_rate` and `heartRate` name one column."""
    return re.sub(r"[ _]", "", code_key(name))


def code_key(value: object) -> str:
    """One spelling for codes that mean the same: 1, 1.0 and " 1"; "Male" and "male"."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    text = " ".join(str(value).translate(NARROW).split()).casefold()
    return f"{float(text) + 0.0:.15g}" if DECIMAL.fullmatch(text) else text
