"""A spec's `[weights]` table: how weights trained elsewhere take input and give output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .features import Feature
from .outcomes import Outcome
from .records import Positive


@dataclass(frozen=True)
class ForeignInput:
    features: tuple[str, ...]
    type: Literal["float32", "float64", "int64"] = "float32"


@dataclass(frozen=True)
class ForeignWeights:
    # The tensors they take. Default: one, with the spec's features in order.
    inputs: tuple[ForeignInput, ...] = ()
    centre: dict[str, float] = field(default_factory=dict)
    scale: dict[str, Positive] = field(default_factory=dict)
    encoding: Literal["index", "one-hot", "drop-first"] = "index"
    # Feature -> category -> its number or numbers, where `encoding` does not say it.
    values: dict[str, dict[str, tuple[float, ...]]] = field(default_factory=dict)
    output: Literal["logit", "probability"] = "probability"
    # Columns of the cohort file: the owner's own probabilities, one for each outcome in order,
    # and the yes/no mark of rows that the weights were not trained or tuned on.
    predictions: tuple[str, ...] = ()
    held_out: str | None = None

    @staticmethod
    def expand(raw: dict[str, Any]) -> dict[str, Any]:
        if "order" in raw and "inputs" not in raw:
            raw["inputs"] = [{"features": raw.pop("order")}]
        return raw

    def tensors(self, features: Sequence[Feature]) -> tuple[ForeignInput, ...]:
        return self.inputs or (ForeignInput(tuple(feature.name for feature in features)),)

    def category_table(self, feature: Feature) -> np.ndarray:
        """[categories, columns]: what each category becomes, before centring and scaling."""
        count = len(feature.categories)
        if stated := self.values.get(feature.name):
            return np.array([stated[label] for label in feature.categories])
        if self.encoding == "index":
            return np.arange(count, dtype=float)[:, None]
        return np.eye(count)[:, self.encoding == "drop-first" :]

    def check_against(self, features: Sequence[Feature], outcomes: Sequence[Outcome]) -> None:
        by_name = {feature.name: feature for feature in features}
        taken = [name for tensor in self.tensors(features) for name in tensor.features]
        if unknown := {*taken, *self.centre, *self.scale, *self.values} - by_name.keys():
            raise ValueError(f"[weights] names {min(unknown)}, which is not a feature.")
        if unused := [f.name for f in features if f.name not in taken and not f.randomised]:
            raise ValueError(f"The inputs in [weights] leave out {unused[0]}.")
        for name, stated in self.values.items():
            widths = set(map(len, stated.values()))
            if stated.keys() != set(by_name[name].categories) or len(widths) != 1:
                raise ValueError(f"weights.values.{name} needs as many numbers for every category.")
        if self.predictions and len(self.predictions) != len(outcomes):
            raise ValueError(f"Name {len(outcomes)} prediction columns, one for each outcome.")
