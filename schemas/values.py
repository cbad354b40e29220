"""What a typed or stored value plainly means."""

import math
import re
import string
import unicodedata
from numbers import Real

import numpy as np

from .errors import BadValue, quote

_YES_AND_NO = {
    "1": "0",
    "yes": "no",
    "true": "false",
    "y": "n",
    "checked": "unchecked",
    "是": "否",
    "有": "无 無",
    "はい": "いいえ",
    "예": "아니오 아니요",
    "sí si sì verdadero vero": "falso",
    "sim": "não nao",
    "oui vrai": "non faux",
    "ja wahr": "nein nee nej falsch",
    "да": "нет",
}
YES = frozenset(" ".join(_YES_AND_NO).split())
NO = frozenset(" ".join(_YES_AND_NO.values()).split())
# What people, spreadsheets, databases and statistics packages write for not measured.
BLANKS = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "#null!", "\\n", "?", "/"]
    + ["-", "--", "\N{EN DASH}", "\N{EM DASH}"]
    + [f".{letter}" for letter in ("", "_", *string.ascii_lowercase)]
)
# What begins a value beyond a test's limit of detection.
LIMIT = re.compile(r"^[<>≤≥]=?")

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


def exact_key(value: object) -> str:
    """As `code_key`, for codes that differ only in how their letters are written: AA, Aa and aa."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    text = " ".join(str(value).translate(NARROW).split())
    return f"{float(text) + 0.0:.15g}" if DECIMAL.fullmatch(text) else text


def code_key(value: object) -> str:
    """One spelling for codes that mean the same: 1, 1.0 and " 1"; "Male" and "male"."""
    return unicodedata.normalize("NFC", exact_key(value).casefold())
