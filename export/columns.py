"""A network's `Reader` for inference, with a column for each patient.

ONNX Runtime gathers and broadcasts a short last axis one element at a time. With the patients on
that axis, both become long runs.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..models.inputs import Reader, constant


class Columns(NamedTuple):
    """Features are in the reader's order: its categories, then its numbers."""

    gaps: Tensor  # [features, batch]: 1 where not measured.
    categories: Tensor  # [categorical features, batch]: one past the last where not measured.
    numbers: Tensor  # [numeric features, batch]: clipped and scaled, and 0 where not measured.


def slot_owners(reader: Reader) -> np.ndarray:
    """[slots]: the position of each one's feature."""
    sizes = np.diff(reader.first_slots, append=reader.slot_count)
    return np.repeat(np.arange(len(reader.categorical)), sizes)


class ColumnReader(nn.Module):
    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.order = reader.columns
        self.category_count = len(reader.categorical)
        self.has_numbers = bool(reader.numeric)
        self.gap_values = constant(reader.gap_values[:, None])
        scaler = reader.scaler
        self.starts = constant(scaler.starts[:, :, None])
        self.lengths = constant(scaler.lengths[:, :, None])
        self.slopes = constant(scaler.slopes[:, None, :])
        self.offsets = constant(scaler.offsets[:, None])

    def forward(self, features: Tensor) -> Columns:
        values = features.T.index_select(0, self.order)
        missing = values.isnan()
        gaps = missing.float()
        values = torch.where(missing, self.gap_values, values)
        categories, numbers = values[: self.category_count], values[self.category_count :]
        if self.has_numbers:
            numbers = self._scaled(numbers) * (1 - gaps[self.category_count :])
        return Columns(gaps, categories, numbers)

    def _scaled(self, numbers: Tensor) -> Tensor:
        along = torch.minimum((numbers.unsqueeze(1) - self.starts).relu(), self.lengths)
        return (self.slopes @ along).flatten(0, 1) + self.offsets
