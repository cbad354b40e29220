"""Cardiac-risk prediction with tabular transformers."""

import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .schemas.errors import AcsriskError, Refusal

if TYPE_CHECKING:
    from torch import nn
    from torch.export import ExportedProgram

    from .inference.model import Model
    from .inference.runtime.devices import Device

__all__ = ["DEMO_MODELS", "AcsriskError", "Refusal", "load", "pack"]

DEMO_MODELS = Path(__file__).parent / "demo" / "models"


def load(path: str | PathLike[str], device: Device = "auto") -> Model:
    """Loads a bundle's folder, or the default version in a model's folder."""
    from .inference.loading import load_model
    from .inference.runtime.devices import Runtime

    return load_model(Path(path), Runtime(device))


def pack(
    weights: nn.Module | ExportedProgram | str | PathLike[str] | None,
    spec: str | PathLike[str] | None,
    data: str | PathLike[str],
    into: str | PathLike[str],
    *,
    like: str | None = None,
    predictions: str | Sequence[str] = (),
    held_out: str | None = None,
    transformer: Any = None,
    hold: bool = False,
    validation: str | PathLike[str] | None = None,
    by: str | None = None,
    why: str | None = None,
) -> Path:
    """`acsrisk pack`, also for a live module, which is left unchanged. Returns the new bundle.

    `transformer` is the fitted QuantileTransformer or StandardScaler that the weights stand behind.
    """
    from .workflows.building import choose_spec, pack_into
    from .workflows.release import Terms
    from .workflows.versions import Signature

    return pack_into(
        Path(into),
        Path(weights) if isinstance(weights, str | PathLike) else weights,
        choose_spec(Path(spec) if spec else None, like, Path(into)),
        Path(data),
        [predictions] if isinstance(predictions, str) else predictions,
        held_out,
        Terms(hold, Path(validation) if validation else None, Signature(by, why)),
        lambda line: print(line, file=sys.stderr),
        transformer=transformer,
    )
