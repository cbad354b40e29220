"""From rows in clinical units to scaled numbers, category slots and gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..patients.design import normal_scores
from ..schemas.features import Feature
from ..schemas.imputation import Distribution
from .imputation import CLIP_RANK, QUANTILE_RANKS

_KNOT_QUANTILES = [0, 3, 10, 20, 30, 37, 40]


def constant(values: object, dtype: torch.dtype = torch.float32) -> Tensor:
    return nn.Buffer(torch.as_tensor(np.asarray(values)).to(dtype))


class Scaler(nn.Module):
    """Clips and scales numeric features with one piecewise-linear curve each.

    Standard scaling is a single piece. Quantile scaling bends at quantiles, to normal scores.
    """

    def __init__(
        self, distributions: Sequence[Distribution], values: np.ndarray, scaling: str
    ) -> None:
        super().__init__()
        pieces = len(_KNOT_QUANTILES) + 1 if scaling == "quantile" else 1
        starts, lengths, slopes = np.zeros((3, len(distributions), pieces))
        offsets = np.zeros(len(distributions))
        for index, distribution in enumerate(distributions):
            knots, scores = _curve(distribution, scaling)
            scaled = np.interp(values[:, index], knots, scores)
            scores = (scores - scaled.mean()) / (scaled.std() or 1)
            used = slice(len(knots) - 1)
            starts[index, used], lengths[index, used] = knots[:-1], np.diff(knots)
            slopes[index, used], offsets[index] = np.diff(scores) / np.diff(knots), scores[0]
        self.starts, self.lengths = constant(starts), constant(lengths)
        self.slopes, self.offsets = constant(slopes), constant(offsets)

    def forward(self, numbers: Tensor) -> Tensor:
        along = torch.minimum((numbers.unsqueeze(-1) - self.starts).relu(), self.lengths)
        return (along * self.slopes).sum(-1) + self.offsets


def _curve(distribution: Distribution, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    assert distribution.quantiles is not None
    ends = np.array([distribution.low, distribution.high])
    if scaling == "standard":
        return np.unique(ends), np.unique(ends)
    points = np.append(ends, distribution.quantiles[_KNOT_QUANTILES])
    ranks = np.append([CLIP_RANK, 1 - CLIP_RANK], QUANTILE_RANKS[_KNOT_QUANTILES])
    knots, tied = np.unique(points, return_inverse=True)
    return knots, normal_scores(np.bincount(tied, ranks) / np.bincount(tied))


class Inputs(NamedTuple):
    """A batch of rows, as every part of a network reads it."""

    gaps: Tensor  # [batch, features]: 1 where not measured.
    numbers: Tensor  # [batch, numeric features]: clipped and scaled, and 0 where not measured.
    slots: Tensor  # [batch, categorical features]: rows of a table with all their categories.


class Reader(nn.Module):
    """Reads rows in clinical units, with NaN for not measured.

    Randomised features are left out: they enter the risk as log-odds terms instead.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        distributions: Sequence[Distribution],
        rows: np.ndarray,
        scaling: str,
    ) -> None:
        super().__init__()
        self.numeric = [i for i, f in enumerate(features) if not f.is_categorical]
        self.categorical = [i for i, f in enumerate(features) if f.categories and not f.randomised]
        self.columns = constant(self.categorical + self.numeric, torch.long)
        self.scaler = Scaler(
            [distributions[i] for i in self.numeric], rows[:, self.numeric], scaling
        )

        # Each feature has a slot for each category, and a last one for not measured.
        sizes = np.array([len(features[index].categories) for index in self.categorical], int)
        self.first_slots = np.cumsum([0, *(sizes + 1)])[:-1]
        self.slot_count = int((sizes + 1).sum())
        self.offsets = constant(self.first_slots, torch.long)
        self.gap_values = constant([*sizes, *np.zeros(len(self.numeric))])
        # A category that training never saw would keep its random embedding; it gets the mode's.
        # One with a direction has no embedding, and keeps its place in the order.
        slots = np.arange(self.slot_count)
        for index, first in zip(self.categorical, self.first_slots, strict=True):
            unseen = np.setdiff1d(np.arange(len(features[index].categories)), rows[:, index])
            if not features[index].direction:
                slots[first + unseen] = first + distributions[index].typical
        self.trained_slots = constant(slots, torch.long)

    def forward(self, features: Tensor) -> Inputs:
        values, count = features.index_select(1, self.columns), len(self.categorical)
        missing = values.isnan()
        gaps, values = missing.float(), torch.where(missing, self.gap_values, values)
        numbers = slots = values
        if self.numeric:
            numbers = self.scaler(values[:, count:]) * (1 - gaps[:, count:])
        if self.categorical:
            slots = self.trained_slots[values[:, :count].long() + self.offsets]
        return Inputs(gaps, numbers, slots)


def selection(columns: Sequence[int] | np.ndarray, among: int) -> nn.Module:
    """What takes these columns, in ascending order, from a table with `among` of them."""
    return nn.Identity() if len(columns) == among else _Columns(columns)


class _Columns(nn.Module):
    def __init__(self, columns: Sequence[int] | np.ndarray) -> None:
        super().__init__()
        self.columns = constant(columns, torch.long)

    def forward(self, table: Tensor) -> Tensor:
        return table.index_select(1, self.columns)


def free_positions(indices: Sequence[int], features: Sequence[Feature]) -> list[int]:
    """The positions in `indices` of the features that have no direction."""
    return [position for position, index in enumerate(indices) if not features[index].direction]
