"""A network's head for inference: the same logits, from matrix products on `Columns`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..models.inputs import Reader, constant
from ..models.main_effects import CURVES, MainEffects, rising_curves
from ..models.networks import Network
from ..models.stand_ins import StandIns
from .columns import Columns, slot_owners


def _matrix(weights: Tensor) -> Tensor:
    """For multiplying columns, from [inputs, outputs]."""
    return constant(weights.detach().T.contiguous())


def _among(weights: Tensor, positions: Sequence[int], count: int) -> Tensor:
    """`count` rows, which are 0 but for these positions."""
    spread = torch.zeros(count, weights.shape[1])
    spread[list(positions)] = weights.detach()
    return spread


class _Flags(nn.Module):
    """[slots, batch]: 1 for the slot of each category, or of its gap."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        owners = slot_owners(reader)
        self.owners = constant(owners, torch.long)
        self.categories = constant((np.arange(len(owners)) - reader.first_slots[owners])[:, None])

    def forward(self, columns: Columns) -> Tensor:
        return (columns.categories.index_select(0, self.owners) == self.categories).float()


class _MainEffects(nn.Module):
    def __init__(self, effects: MainEffects, reader: Reader) -> None:
        super().__init__()
        self.has_numbers = bool(reader.numeric)
        self.centres = constant(effects.centres[:, None])
        self.gain_from_gaps = _matrix(effects.gain_from_gaps)
        self.gain_from_head = _matrix(effects.gain_from_head)
        by_slot, by_curve = effects.weights()
        self.by_slot, self.by_curve = _matrix(by_slot[reader.trained_slots]), _matrix(by_curve)
        numbers = len(reader.categorical) + np.arange(len(reader.numeric))
        self.slot_owners = constant(slot_owners(reader), torch.long)
        self.curve_owners = constant(np.tile(numbers, CURVES), torch.long)

    def forward(self, columns: Columns, flags: Tensor | None, hidden: Tensor) -> list[Tensor]:
        gains = torch.addmm(self.gain_from_gaps @ columns.gaps, self.gain_from_head, hidden)
        gains = (nn.functional.elu(gains) + 1) * (1 - columns.gaps)
        terms = []
        if flags is not None:
            terms.append(self.by_slot @ (flags * gains.index_select(0, self.slot_owners)))
        if self.has_numbers:
            curves = rising_curves(columns.numbers, axis=0) - self.centres
            terms.append(self.by_curve @ (curves * gains.index_select(0, self.curve_owners)))
        return terms


class _StandIns(nn.Module):
    def __init__(self, stand_ins: StandIns, reader: Reader) -> None:
        super().__init__()
        self.reads_categories = bool(stand_ins.categorical)
        self.reads_numbers = bool(stand_ins.numeric)
        is_read = torch.as_tensor(np.isin(slot_owners(reader), stand_ins.categorical))
        self.by_slot = _matrix(stand_ins.from_categories[reader.trained_slots] * is_read[:, None])
        by_number = _among(stand_ins.from_numbers, stand_ins.numeric, len(reader.numeric))
        self.by_number = _matrix(by_number)
        self.effects = _matrix(stand_ins.effects)

    def forward(self, columns: Columns, flags: Tensor | None) -> Tensor:
        guesses = []
        if self.reads_categories and flags is not None:
            guesses.append(self.by_slot @ flags)
        if self.reads_numbers:
            guesses.append(self.by_number @ columns.numbers)
        return self.effects @ (columns.gaps * sum(guesses[1:], guesses[0]))


class FoldedHead(nn.Module):
    """`Network.head`. Its context and its logits have a row for each patient."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        reader = network.reader
        self.flags = _Flags(reader) if reader.categorical else None
        self.from_gaps = _matrix(network.from_gaps)
        self.reads_numbers = network.from_numbers is not None
        if (layer := network.from_numbers) is not None:
            by_number = _among(layer.weight.T, network.numbers_in_head, len(reader.numeric))
            self.from_numbers = _matrix(by_number)
            self.hidden_bias = constant(layer.bias.detach()[:, None])
        self.output = _matrix(network.output.weight.T)
        self.output_bias = constant(network.output.bias.detach()[:, None])
        self.main_effects = self.stand_ins = None
        if network.main_effects is not None:
            self.main_effects = _MainEffects(network.main_effects, reader)
        if network.stand_ins is not None:
            self.stand_ins = _StandIns(network.stand_ins, reader)

    def forward(self, columns: Columns, context: Tensor | None) -> Tensor:
        hidden = self.from_gaps @ columns.gaps
        if context is not None:
            hidden = hidden + context.T
        if self.reads_numbers:
            hidden = hidden + torch.addmm(self.hidden_bias, self.from_numbers, columns.numbers)
        hidden = nn.functional.silu(hidden)
        flags = None if self.flags is None else self.flags(columns)
        terms = []
        if self.main_effects is not None:
            terms += self.main_effects(columns, flags, hidden)
        if self.stand_ins is not None:
            terms.append(self.stand_ins(columns, flags))
        return sum(terms, torch.addmm(self.output_bias, self.output, hidden)).T
