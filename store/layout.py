"""The layout of a model store: `<store>/<name>/<integer version>/`."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from ..schemas.errors import AcsriskError

PROMOTION_FILE = "promoted.json"
_VERSION = re.compile(r"0|[1-9][0-9]{0,8}")


@dataclass(frozen=True)
class Promotion:
    version: int
    # The newest version at the time. Those up to it were passed over, so a rollback holds.
    newest: int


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


def read_promotion(model: Path) -> Promotion | None:
    try:
        stored = json.loads((model / PROMOTION_FILE).read_bytes())
        return Promotion(int(stored["version"]), int(stored["newest"]))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise AcsriskError(f"{PROMOTION_FILE} is unreadable; run acsrisk promote again.") from error


def next_version(model: Path) -> int:
    """Above every version present, and any that a promotion passed over."""
    promotion = read_promotion(model)
    return max([promotion.newest if promotion else 0, *version_folders(model)]) + 1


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
