"""Writing to a store. Each change appears whole or not at all."""

import dataclasses
import errno
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..schemas.errors import AcsriskError
from ..schemas.manifest import MANIFEST_FILE, Manifest, dump_manifest, sha256
from .layout import PROMOTION_FILE, next_version, read_promotion, version_folders


def check_writable(store: Path, name: str) -> None:
    """Before the work, so that its result is not lost for want of a place to put it."""
    model = store.absolute() / name
    nearest = next(folder for folder in (model, *model.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise AcsriskError(f"Cannot publish into {store}: {nearest} is not a writable folder.")
    read_promotion(model)


def _write(file: Path, content: bytes) -> None:
    with file.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def publish(
    manifest: Manifest, weights: Mapping[str, bytes], store: Path, reports: Mapping[str, bytes] = {}
) -> Path:
    """Adds the next version of the model, and returns its folder."""
    checksums = {name: sha256(content) for name, content in weights.items()}
    files = {
        **weights,
        **reports,
        MANIFEST_FILE: dump_manifest(dataclasses.replace(manifest, files=checksums)),
    }
    model = store / manifest.spec.name
    store.mkdir(parents=True, exist_ok=True)
    near = model if model.is_dir() else store
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=near) as staging:
        # A folder inside it: the temporary one is readable by its owner alone.
        bundle = Path(staging, "bundle")
        bundle.mkdir()
        for name, content in files.items():
            _write(bundle / name, content)
        model.mkdir(exist_ok=True)
        while True:
            try:
                return bundle.rename(model / str(next_version(model)))
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Another run took it.
                    raise


def write_promotion(model: Path, version: int) -> None:
    content = json.dumps({"version": version, "newest": max(version_folders(model))})
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=model) as staging:
        _write(Path(staging, PROMOTION_FILE), content.encode() + b"\n")
        Path(staging, PROMOTION_FILE).replace(model / PROMOTION_FILE)
