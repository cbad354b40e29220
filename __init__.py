"""Cardiac-risk prediction with tabular transformers."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from .schemas.errors import AcsriskError, Refusal

if TYPE_CHECKING:
    from .inference.devices import Device
    from .inference.model import Model

__all__ = ["DEMO_MODELS", "AcsriskError", "Refusal", "load"]

DEMO_MODELS = Path(__file__).parent / "demo" / "models"


def load(path: str | PathLike[str], device: "Device" = "auto") -> "Model":
    """Loads a bundle's folder, or the default version in a model's folder."""
    from .inference.catalogue import load_model
    from .inference.devices import Runtime

    return load_model(Path(path), Runtime(device))
