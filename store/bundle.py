"""A bundle's files, read once and checked against their checksums."""

from dataclasses import dataclass
from pathlib import Path

from ..schemas.manifest import (
    MANIFEST_FILE,
    ONNX_FILE,
    TORCHSCRIPT_FILE,
    BundleError,
    Manifest,
    PassingFault,
    load_manifest,
    sha256,
)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    digest: str
    # Engines load these very bytes, so a folder that changes meanwhile cannot mix two models.
    weights: dict[str, bytes]


class DamagedWeights(BundleError):
    """The manifest is sound, and still tells what the version's callers rely on."""

    def __init__(self, message: str, manifest: Manifest) -> None:
        super().__init__(message)
        self.manifest = manifest


def read_bundle(folder: Path) -> Bundle:
    content = _read(folder / MANIFEST_FILE)
    if content is None:
        raise BundleError(f"It has no {MANIFEST_FILE}.")
    manifest, checksum = load_manifest(content)
    weights = {}
    for name, expected in manifest.files.items():
        if (content := _read(folder / Path(name).name)) is not None:
            if sha256(content) != expected:
                message = f"{name} does not match its checksum: it is partial or changed."
                raise DamagedWeights(message, manifest)
            weights[name] = content
    if not weights.keys() & {ONNX_FILE, TORCHSCRIPT_FILE}:
        raise DamagedWeights(f"It has neither {ONNX_FILE} nor {TORCHSCRIPT_FILE}.", manifest)
    return Bundle(manifest, f"sha256:{checksum}", weights)


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PassingFault(f"Cannot read {file.name}: {error.strerror}.") from error
