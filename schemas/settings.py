"""A spec's network, training and release settings, and the presets that fill what it leaves out."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from marshmallow import validate

from .records import Count, Positive, PositiveCount, Share, camel

Architecture = Literal[
    "gated-tabtransformer",
    "t2g-former",
    "tabtransformer",
    "ft-transformer",
    "gated-ft-transformer",
    "category-embedding",
]
Dropout = Annotated[float, validate.Range(min=0, max=1, max_inclusive=False)]
NotNegative = Annotated[float, validate.Range(min=0)]


@dataclass(frozen=True)
class NetworkSettings:
    architecture: Architecture = "gated-tabtransformer"
    preset: Literal["default", "paper"] = "default"
    width: PositiveCount = 16
    blocks: PositiveCount = 2
    heads: PositiveCount = 2
    feed_forward_factor: Positive = 2.0
    head_width: PositiveCount = 32
    dropout: Dropout = 0.0
    head_dropout: Dropout = 0.3
    gate_on: Literal["input", "attention"] = "input"
    graph: Literal["correlation", "learned"] = "correlation"
    graph_threshold: Share = 0.5
    scaling: Literal["standard", "quantile"] = "quantile"
    linear_skip: bool = True

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"A width of {self.width} does not divide into {self.heads} heads.")


@dataclass(frozen=True)
class TrainingSettings:
    seed: Count = 0
    folds: Annotated[int, validate.Range(min=2)] = 5
    epochs: PositiveCount = 60
    patience: PositiveCount = 6
    batch_size: PositiveCount | None = None
    learning_rate: Positive = 2e-3
    weight_decay: NotNegative = 0.3
    weight_averaging: bool = True
    redraw: Dropout = 0.1
    # Default: five, and fewer for a large cohort, where they would all learn the same.
    teachers: Annotated[int, validate.Range(1, 5)] | None = None
    forest_share: Dropout = 0.4
    gap_steps: PositiveCount = 1200
    pretrain_epochs: Count = 5
    loss: Literal["plain", "weighted"] = "plain"
    imputation: Literal["mice", "median"] = "mice"
    max_missing: Share = 0.5
    max_correlation: Share = 0.9
    target_sensitivity: Annotated[float, validate.Range(0, 1, min_inclusive=False)] = 0.8


@dataclass(frozen=True)
class Precision:
    type: Literal["fp16", "bf16", "int8"]
    # The most that it may change any risk.
    limit: Annotated[float, validate.Range(0, 0.05, min_inclusive=False)] = 0.005

    @property
    def device(self) -> str:
        """Where it is faster. Elsewhere the model runs at full precision."""
        return "cpu" if self.type == "int8" else "cuda"


@dataclass(frozen=True)
class ReleaseLimits:
    """How far a new version may differ from the default, on the same rows, without being held."""

    # Of any outcome's mean risk, as a share of the default's.
    max_risk_shift: NotNegative = 0.25
    # The share of patients whose high-risk flag changes, for any outcome.
    max_flips: Share = 0.25
    approval: bool = False  # Hold every version until it is promoted.


_PAPER_NETWORK = {
    "heads": 8,
    "dropout": 0.1,
    "head_dropout": 0.1,
    "scaling": "standard",
    "linear_skip": False,
}
_PAPER_TRAINING = {
    "epochs": 200,
    "patience": 16,
    "weight_averaging": False,
    "redraw": 0,
    "teachers": 1,
    "forest_share": 0,
}
_GATED_PAPER = {
    "network": _PAPER_NETWORK
    | {"width": 128, "blocks": 6, "feed_forward_factor": 4, "head_width": 128},
    "training": _PAPER_TRAINING
    | {"batch_size": 256, "learning_rate": 5e-6, "weight_decay": 0, "imputation": "median"},
}
_T2G_PAPER = {
    "network": _PAPER_NETWORK
    | {"width": 112, "blocks": 3, "feed_forward_factor": 1, "head_width": 112},
    "training": _PAPER_TRAINING
    | {"batch_size": 128, "learning_rate": 1e-4, "weight_decay": 0.01, "loss": "weighted"},
}


def with_preset(spec: dict[str, Any]) -> dict[str, Any]:
    """A raw spec with its preset's settings beneath those it states."""
    network = spec.get("network")
    if not isinstance(network, dict) or network.get("preset") != "paper":
        return spec
    preset = _T2G_PAPER if network.get("architecture") == "t2g-former" else _GATED_PAPER
    for section, settings in preset.items():
        if isinstance(stated := spec.get(section, {}), dict):
            spec[section] = {camel(k): v for k, v in [*settings.items(), *stated.items()]}
    return spec
