"""How one column writes its numbers. No other column has a say: `1,2` may be two ticked boxes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..schemas.errors import BadValue, quote
from ..schemas.values import NARROW

_OTHER = {".": ",", ",": "."}
_ASCII = NARROW | {ord("\N{MINUS SIGN}"): "-"}
# A number may follow the sign of a detection limit, and may be a percentage.
_BEFORE, _AFTER = r"(?:[<>≤≥]=? *)?[+-]?", r"\s?%?"
_PARTS = re.compile(rf"({_BEFORE})([\d.,](?:[\d.,\s'\u2019]*\d)?)((?:[eE][+-]?\d+)?{_AFTER})")
AMBIGUOUS = r"[1-9]\d{0,2}[.,]\d{3}"
_IS_AMBIGUOUS = re.compile(AMBIGUOUS)
_SPACED = re.compile(r"[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d+)?")
# By decimal mark: numbers whose other mark can only separate thousands, or lakhs.
_GROUPED = {
    ".": r"[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{2,3})+,\d{3}(?:\.\d+)?)",
    ",": r"[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})",
}
# A reading this many times over the valid maximum is no mere outlier, so it is not what was meant.
_ABSURD = 20
_ENOUGH_CELLS = 3


def _cells(number: str, lines: str) -> list[str]:
    return re.findall(rf"(?m)^{_BEFORE}{number}{_AFTER}$", lines)


def _any_cell(number: str, lines: str) -> bool:
    return re.search(rf"(?m)^{_BEFORE}{number}{_AFTER}$", lines) is not None


@dataclass
class Notation:
    """It learns from each piece of a file in turn."""

    stated: str | None = None
    # Where commas separate the cells, a point is hardly ever for thousands.
    is_comma_separated: bool = False
    _marks: set[str] = field(default_factory=set)
    _has_thousands: bool = False
    _has_large_whole_numbers: bool = False

    def learn(self, texts: Sequence[str]) -> None:
        lines = "\n".join(texts)
        lines = lines if lines.isascii() else lines.translate(_ASCII)
        present = [mark for mark in _OTHER if mark in lines]
        for mark in present:
            if _any_cell(rf"(?!{AMBIGUOUS}{_AFTER}$)\d*[{mark}]\d+", lines):
                self._marks.add(mark)
        if not present or self._marks == set(present) == {"."}:
            return
        self._has_large_whole_numbers |= _any_cell(r"[1-9]\d+", lines)
        for mark, grouped in _GROUPED.items():
            if _any_cell(grouped, lines) or self._continues_past_999(_OTHER[mark], lines):
                self._marks.add(mark)
                self._has_thousands = True

    def _continues_past_999(self, separator: str, lines: str) -> bool:
        """Whole numbers in the hundreds, and others only ever with three digits after a mark."""
        if self._marks or _any_cell(r"\d{4,}", lines):
            return False
        marked = _cells(rf"[1-9]\d{{0,2}}[{separator}]\d{{3}}", lines)
        return min(len(marked), len(_cells(r"[1-9]\d\d", lines))) >= _ENOUGH_CELLS

    @property
    def mark(self) -> str | None:
        """The decimal mark, if nothing contradicts it."""
        marks = self._marks | ({self.stated} if self.stated else set())
        return next(iter(marks)) if len(marks) == 1 else None

    def plain(self, text: str, most: float = math.inf) -> str:
        """The cell with a decimal point and no separators. `most` is the largest valid value."""
        text = text if text.isascii() else text.translate(_ASCII)
        if not (parts := _PARTS.fullmatch(text)):
            return text
        before, digits, after = parts.groups()
        if _SPACED.fullmatch(digits):
            digits = re.sub(r"[^\d.,]", "", digits)
        elif _IS_AMBIGUOUS.fullmatch(digits) and not self._is_decimal(digits, text, most):
            digits = re.sub("[.,]", "", digits)
        for mark, grouped in _GROUPED.items():
            if re.fullmatch(grouped, digits):
                digits = digits.replace(_OTHER[mark], "")
        if digits.count(",") > 1 or ("," in digits and "." in digits):
            return text
        return before + digits.replace(",", ".") + after

    def _is_decimal(self, digits: str, text: str, most: float) -> bool:
        own = "." if "." in digits else ","
        if self.mark == own:
            return True
        # Beside `1.5`, a lone `1,250` may as well be a slip of the finger.
        if self.mark and (self.stated or self._has_thousands):
            return False
        if own == "." and not self._marks and not self.stated:
            is_ordinary = self.is_comma_separated and not self._has_large_whole_numbers
            if is_ordinary or float(digits) * 1000 > _ABSURD * most:
                return True
        raise BadValue(
            "AMBIGUOUS_NUMBER",
            f"{quote(text)} could be a decimal or thousands. State the decimal mark with "
            "--decimal, or save the file with no thousands separators.",
        )
