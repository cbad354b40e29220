"""Converting between a feature's own unit and another."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from .records import Positive

_BOUND_DIGITS = 4


@dataclass(frozen=True)
class Conversion:
    """A value in the feature's own unit is the other unit's times `factor`, plus `offset`."""

    factor: Positive = 1.0
    offset: float = 0.0

    def to_own[Numbers: (float, np.ndarray)](self, values: Numbers) -> Numbers:
        return values * self.factor + self.offset

    def from_own[Numbers: (float, np.ndarray)](self, values: Numbers) -> Numbers:
        return (values - self.offset) / self.factor

    def range_from_own(self, low: float, high: float) -> tuple[float, float]:
        """A range in the other unit, rounded inwards so that both ends are valid values."""
        if self == SAME_UNIT:
            return low, high
        return (
            _rounded(self.from_own(low), ROUND_CEILING),
            _rounded(self.from_own(high), ROUND_FLOOR),
        )


SAME_UNIT = Conversion()


def without_noise(number: float) -> float:
    """3 * 0.1 is a little over 0.3, but must not be outside a range that ends there."""
    return float(f"{number:.12g}")


def _rounded(number: float, rounding: str) -> float:
    context = Context(prec=_BOUND_DIGITS, rounding=rounding)
    return float(context.create_decimal(repr(without_noise(number))))
