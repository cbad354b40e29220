"""From a row in clinical units to scaled numbers, category slots and tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..patients.imputer import normal_scores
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


class Tokenizer(nn.Module):
    """Randomised features get no token: they enter the risk as log-odds terms instead."""

    def __init__(
        self,
        features: Sequence[Feature],
        distributions: Sequence[Distribution],
        rows: np.ndarray,
        width: int,
        scaling: str,
        numeric_tokens: bool,
    ) -> None:
        super().__init__()
        self.numeric = [i for i, f in enumerate(features) if not f.is_categorical]
        self.categorical = [i for i, f in enumerate(features) if f.categories and not f.randomised]
        self.token_features = self.categorical + (self.numeric if numeric_tokens else [])
        self.numeric_columns = constant(self.numeric, torch.long)
        self.categorical_columns = constant(self.categorical, torch.long)
        self.scaler = Scaler(
            [distributions[i] for i in self.numeric], rows[:, self.numeric], scaling
        )

        sizes = [len(features[index].categories) for index in self.categorical]
        offsets = np.cumsum([0, *sizes])
        self.slot_count = int(offsets[-1])
        self.offsets = constant(offsets[:-1], torch.long)
        # A category that training never saw would keep its random embedding; it gets the mode's.
        slots = np.repeat(
            offsets[:-1] + [distributions[i].typical for i in self.categorical], sizes
        )
        seen = np.unique(rows[:, self.categorical] + offsets[:-1]).astype(int)
        slots[seen] = seen
        self.trained_slots = constant(slots, torch.long)

        bound = width**-0.5
        token_count = len(self.numeric) if numeric_tokens else 0
        self.embeddings = nn.Parameter(torch.empty(self.slot_count, width).uniform_(-bound, bound))
        self.directions = nn.Parameter(torch.empty(token_count, width).uniform_(-bound, bound))
        self.origins = nn.Parameter(torch.empty(token_count, width).uniform_(-bound, bound))

    def numbers(self, features: Tensor) -> Tensor:
        """[batch, numeric features], clipped and scaled."""
        return self.scaler(features.index_select(1, self.numeric_columns))

    def slots(self, features: Tensor) -> Tensor:
        """[batch, categorical features]: each category's row in the embedding table."""
        categories = features.index_select(1, self.categorical_columns).long()
        return self.trained_slots[categories + self.offsets]

    def forward(self, features: Tensor) -> Tensor:
        """[batch, tokens, width], in the order of `token_features`."""
        tokens = []
        if self.categorical:
            tokens.append(nn.functional.embedding(self.slots(features), self.embeddings))
        if len(self.token_features) > len(self.categorical):
            tokens.append(self.numbers(features).unsqueeze(-1) * self.directions + self.origins)
        return torch.cat(tokens, 1)
