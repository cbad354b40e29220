"""What goes before and after foreign weights, so that they take `features` and give `risk`."""

import numpy as np
import torch
from torch import Tensor, nn

from ..models.calibration import log_odds
from ..models.inputs import constant
from ..schemas.errors import AcsriskError
from ..schemas.foreign import ForeignInput, ForeignWeights
from ..schemas.spec import Spec


class _TensorBuilder(nn.Module):
    """One input of the weights. Each column is a value, or a table's entry for a category."""

    def __init__(self, tensor: ForeignInput, spec: Spec, weights: ForeignWeights) -> None:
        super().__init__()
        position = {feature.name: index for index, feature in enumerate(spec.features)}
        sources, tables = [], []
        for name in tensor.features:
            feature = spec.features[position[name]]
            own = list(weights.category_table(feature).T) if feature.categories else [np.zeros(1)]
            sources += [feature] * len(own)
            tables += own
        self.dtype = getattr(torch, tensor.type)
        self.sources = constant([position[feature.name] for feature in sources], torch.long)
        self.is_category = constant([feature.is_categorical for feature in sources])
        self.offsets = constant(np.cumsum([0, *map(len, tables)])[:-1], torch.long)
        self.table = constant(np.concatenate(tables))
        self.centres = constant([weights.centre.get(feature.name, 0) for feature in sources])
        self.scales = constant([weights.scale.get(feature.name, 1) for feature in sources])

    def forward(self, features: Tensor) -> Tensor:
        values = features.index_select(1, self.sources)
        looked_up = self.table[(values * self.is_category).long() + self.offsets]
        values = looked_up + values * (1 - self.is_category)
        return ((values - self.centres) / self.scales).to(self.dtype)


class Inputs(nn.Module):
    def __init__(self, spec: Spec, weights: ForeignWeights) -> None:
        super().__init__()
        tensors = weights.tensors(spec.features)
        self.builders = nn.ModuleList(_TensorBuilder(tensor, spec, weights) for tensor in tensors)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        return tuple(builder(features) for builder in self.builders)


class Outputs(nn.Module):
    """The weights' output as logits [batch, outcomes], or with a calibrator as risks."""

    def __init__(self, width: int, spec: Spec, kind: str, calibrator: nn.Module | None) -> None:
        super().__init__()
        outcomes = len(spec.outcomes)
        self.two_classes = (width, outcomes) == (2, 1)
        if width != outcomes and not self.two_classes:
            raise AcsriskError(
                f"The weights give {width} values; the spec has {outcomes} outcomes."
            )
        self.width, self.kind, self.calibrator = width, kind, calibrator

    def forward(self, raw: Tensor, features: Tensor) -> Tensor:
        logits = raw.reshape(-1, self.width).float()
        if self.kind == "probability":
            logits = log_odds(logits[:, 1:] if self.two_classes else logits)
        elif self.two_classes:
            logits = logits[:, 1:] - logits[:, :1]
        return logits if self.calibrator is None else self.calibrator(logits, features)
