"""What a bundle stores about its cohort, from which gaps are filled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from .records import Share


@dataclass(frozen=True)
class Distribution:
    """One feature among the training patients, coarse enough to describe none of them."""

    missing_share: Share
    # Numeric: rounded observed values at ranks (i + 0.5) / n, and the range the graph clips to.
    quantiles: np.ndarray | None = None
    low: float | None = None
    high: float | None = None
    # Categorical: each category's share, 0 where too few patients had it to say.
    shares: np.ndarray | None = None

    @property
    def typical(self) -> float:
        if self.shares is not None:
            return float(self.shares.argmax())
        assert self.quantiles is not None
        return float(self.quantiles[len(self.quantiles) // 2])

    @cached_property
    def contrasts(self) -> np.ndarray:
        """The categories with a column in the equations: all but the mode and the rare ones."""
        assert self.shares is not None
        return np.flatnonzero((self.shares > 0) & (np.arange(len(self.shares)) != self.typical))

    @property
    def design_width(self) -> int:
        return 1 if self.shares is None else len(self.contrasts)


@dataclass(frozen=True)
class Equations:
    method: Literal["mice", "median"]
    distributions: tuple[Distribution, ...]
    # Each design column's regression on the other features' columns, and its residual spread.
    coefficients: np.ndarray
    spreads: np.ndarray
