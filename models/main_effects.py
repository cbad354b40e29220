"""Each feature's own term in the logit, which follows the direction that the spec gives it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..schemas.features import Feature
from ..schemas.imputation import Distribution
from ..schemas.settings import NetworkSettings
from .inputs import Inputs, Reader, constant

# Outcomes share most of each term, or a rare outcome's own terms would fit noise.
_OWN_SHARE = 0.3
CURVES = 3


def rising_curves(numbers: Tensor, axis: int = 1) -> Tensor:
    """A line, and the two halves of a parabola, each turned to rise, joined along `axis`."""
    above, below = numbers.relu(), (-numbers).relu()
    return torch.cat([numbers, above * above / 3, below * below / -3], axis)


def _category_columns(feature: Feature) -> tuple[np.ndarray, list[int]]:
    """Flags [categories, columns], and the sign that each column's weight must have, or 0.

    A signed flag that is set for one step is set for all later steps, so the order always holds.
    """
    categories = np.arange(len(feature.categories))
    members: list[list[int]] = []
    for position, step in enumerate(feature.steps):
        later = [category for after in feature.steps[position + 1 :] for category in after]
        if position:
            members.append(step + later)
        if len(step) > 1:
            members += [[category, *later] for category in step]
    signs = [feature.sign] * len(members)
    ordered = [category for step in feature.steps for category in step]
    for category in np.delete(categories, ordered).tolist():
        members.append([category])
        signs.append(0)
    return np.column_stack([np.isin(categories, own) for own in members]), signs


class MainEffects(nn.Module):
    """A sum of terms, each times a positive gain that the gaps and the network's head set.

    A term is centred on the training rows, and is 0 where its feature was not measured. The gain
    lets a measured feature speak for a related one that is missing.
    """

    def __init__(
        self,
        reader: Reader,
        features: Sequence[Feature],
        distributions: Sequence[Distribution],
        rows: np.ndarray,
        outcomes: int,
        settings: NetworkSettings,
    ) -> None:
        super().__init__()
        self.category_count, self.number_count = len(reader.categorical), len(reader.numeric)
        signs: list[int] = []
        flags = [np.zeros((reader.slot_count, 0))]
        for index, first in zip(reader.categorical, reader.first_slots, strict=True):
            own, own_signs = _category_columns(features[index])
            flags.append(np.zeros((reader.slot_count, len(own_signs))))
            shares = distributions[index].shares
            assert shares is not None
            flags[-1][first : first + len(own)] = own - shares @ own
            signs += own_signs
        self.flags = constant(np.hstack(flags))
        self.flag_count = len(signs)
        signs += [features[index].sign for index in reader.numeric] * CURVES
        numbers = reader(torch.as_tensor(rows, dtype=torch.float32)).numbers
        self.centres = constant(rising_curves(numbers).mean(0))

        self.signs = constant(np.array(signs)[:, None])
        self.in_use = constant(np.array(signs, bool)[:, None] | settings.linear_skip)
        self.shared = nn.Parameter(torch.zeros(len(signs), 1))
        self.own = nn.Parameter(torch.zeros(len(signs), outcomes))
        count = len(reader.columns)
        self.gain_from_gaps = nn.Parameter(torch.zeros(count, count))
        self.gain_from_head = nn.Parameter(torch.zeros(settings.head_width, count))

    @torch.no_grad()
    def keep_directions(self) -> None:
        """Moves each weight that has the wrong sign to 0."""
        self.shared.masked_fill_(self.shared * self.signs < 0, 0)
        cancelling = -self.shared / _OWN_SHARE
        self.own.copy_(torch.where((self.own - cancelling) * self.signs < 0, cancelling, self.own))

    def weights(self) -> tuple[Tensor, Tensor]:
        """[slots, outcomes] and [curves, outcomes]."""
        weights = (self.shared + self.own * _OWN_SHARE) * self.in_use
        return self.flags @ weights[: self.flag_count], weights[self.flag_count :]

    def forward(self, inputs: Inputs, hidden: Tensor) -> Tensor:
        by_slot, by_curve = self.weights()
        gains = nn.functional.elu(inputs.gaps @ self.gain_from_gaps + hidden @ self.gain_from_head)
        gains = (gains + 1) * (1 - inputs.gaps)
        terms = []
        if self.category_count:
            own_gains = gains[:, : self.category_count].unsqueeze(-1)
            terms.append((nn.functional.embedding(inputs.slots, by_slot) * own_gains).sum(1))
        if self.number_count:
            own_gains = torch.cat([gains[:, self.category_count :]] * CURVES, 1)
            curves = rising_curves(inputs.numbers) - self.centres
            terms.append(curves * own_gains @ by_curve)
        return sum(terms[1:], terms[0])
