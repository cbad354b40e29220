"""The tokens that a transformer reads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..schemas.features import Feature
from .inputs import Inputs, Reader, free_positions, selection


class Tokenizer(nn.Module):
    """A token for each category, and maybe number, of the features that have no direction."""

    def __init__(
        self, reader: Reader, features: Sequence[Feature], width: int, numeric_tokens: bool
    ) -> None:
        super().__init__()
        # Positions among the reader's categories and among its numbers.
        self.categorical = free_positions(reader.categorical, features)
        self.numeric = free_positions(reader.numeric, features) if numeric_tokens else []
        self.token_features = [reader.categorical[position] for position in self.categorical]
        self.token_features += [reader.numeric[position] for position in self.numeric]
        self.slots = selection(self.categorical, len(reader.categorical))
        self.numbers = selection(self.numeric, len(reader.numeric))
        gap_columns = [len(reader.categorical) + position for position in self.numeric]
        self.gaps = selection(gap_columns, len(reader.columns))

        def table(rows: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(rows, width).uniform_(-(width**-0.5), width**-0.5))

        self.embeddings = table(reader.slot_count)
        self.directions = table(len(self.numeric))
        self.origins = table(len(self.numeric))
        self.gap_shifts = nn.Parameter(torch.zeros(len(self.numeric), width))

    def forward(self, inputs: Inputs) -> Tensor:
        """[batch, tokens, width], in the order of `token_features`."""
        tokens = []
        if self.categorical:
            tokens.append(nn.functional.embedding(self.slots(inputs.slots), self.embeddings))
        if self.numeric:
            numbers = self.numbers(inputs.numbers).unsqueeze(-1)
            gaps = self.gaps(inputs.gaps).unsqueeze(-1)
            tokens.append(numbers * self.directions + gaps * self.gap_shifts + self.origins)
        return torch.cat(tokens, 1)
