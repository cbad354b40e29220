"""The layout of a model store: `<store>/<name>/<integer version>/`."""

import re
from pathlib import Path

from ..schemas.errors import AcsriskError
from .history import read_history

_VERSION = re.compile(r"0|[1-9][0-9]{0,8}")


def is_version(text: str) -> bool:
    return _VERSION.fullmatch(text) is not None


def _folders(parent: Path) -> list[Path]:
    # Hidden entries are staging folders and Kubernetes' own `..data`.
    return sorted(p for p in parent.iterdir() if not p.name.startswith(".") and p.is_dir())


def model_folders(store: Path) -> dict[str, Path]:
    return {folder.name: folder for folder in _folders(store) if folder.name != "lost+found"}


def version_folders(model: Path) -> dict[int, Path]:
    found = _folders(model) if model.is_dir() else []
    return dict(sorted((int(folder.name), folder) for folder in found if is_version(folder.name)))


def next_version(model: Path) -> int:
    """Above every version present or in the history, so that a number is never used twice."""
    return max([read_history(model).highest_version, *version_folders(model)]) + 1


def locate(store: Path, name: str, version: int | None = None) -> Path:
    """A model's folder, or that of one of its versions."""
    models = model_folders(store) if store.is_dir() else {}
    if name not in models:
        raise AcsriskError(
            f"{store} has no model named {name}; it has: {', '.join(models) or 'none'}."
        )
    versions = version_folders(models[name])
    if version is not None and version not in versions:
        known = ", ".join(map(str, versions)) or "none"
        raise AcsriskError(f"{name} has no version {version}; it has: {known}.")
    return models[name] if version is None else versions[version]
