"""What the measured features say of those that were not."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..schemas.features import Feature
from .inputs import Inputs, Reader, free_positions, selection


class StandIns(nn.Module):
    """A term in the logit for each gap, linear in the features that have no direction.

    Main effects' gains let a feature speak for a gap only if it has an effect of its own.
    """

    def __init__(self, reader: Reader, features: Sequence[Feature], outcomes: int) -> None:
        super().__init__()
        self.categorical = free_positions(reader.categorical, features)
        self.numeric = free_positions(reader.numeric, features)
        self.slots = selection(self.categorical, len(reader.categorical))
        self.numbers = selection(self.numeric, len(reader.numeric))
        count = len(reader.columns)
        self.from_categories = nn.Parameter(torch.zeros(reader.slot_count, count))
        self.from_numbers = nn.Parameter(torch.zeros(len(self.numeric), count))
        # Not 0 like the others, or neither side of the product would get a gradient.
        self.effects = nn.Parameter(torch.full((count, outcomes), 0.1))

    def forward(self, inputs: Inputs) -> Tensor:
        guesses = []
        if self.categorical:
            slots = self.slots(inputs.slots)
            guesses.append(nn.functional.embedding(slots, self.from_categories).sum(1))
        if self.numeric:
            guesses.append(self.numbers(inputs.numbers) @ self.from_numbers)
        return (inputs.gaps * sum(guesses[1:], guesses[0])) @ self.effects
