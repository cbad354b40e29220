"""Small stores of versions whose answers tell them apart."""

import shutil
from dataclasses import replace
from pathlib import Path

import acsrisk
from acsrisk.inference.loading import read_catalogue
from acsrisk.inference.runtime.devices import Runtime
from acsrisk.store.bundle import read_bundle
from acsrisk.store.layout import next_version
from acsrisk.workflows import versions

from .harness import variant_files, write_files

SOURCE = acsrisk.DEMO_MODELS / "stemi-30d" / "1"
SPEC = read_bundle(SOURCE).manifest.spec
SIGNATURE = versions.Signature("tests")


def with_feature(spec, name, /, **changes):
    features = (replace(f, **changes) if f.name == name else f for f in spec.features)
    return replace(spec, features=tuple(features))


SPECS = {
    "kg": SPEC,
    "lb": with_feature(SPEC, "weight", unit="[lb_av]", conversions={}),
    "older": with_feature(SPEC, "age", maximum=150),
    "heavier": with_feature(SPEC, "weight", maximum=900),
}


def files(version, kind="kg", **changes):
    """Every risk is `version` thousandths under the demo's."""
    changes = {"spec": SPECS[kind], "release": None} | changes
    return variant_files(SOURCE, 1 - version / 1000, **changes)


class ModelFolder:
    def __init__(self, folder: Path):
        self.folder = folder

    def copy_in(self, kind="kg", version=None, **changes):
        version = version or next_version(self.folder)
        write_files(self.folder / str(version), files(version, kind, **changes))
        return version

    def publish(self, kind="kg", **changes):
        version = self.copy_in(kind, **changes)
        versions.record_release(self.folder / str(version), SIGNATURE)
        return version

    def promote(self, version):
        versions.promote(self.folder / str(version), SIGNATURE)

    def delete(self, version):
        shutil.rmtree(self.folder / str(version))

    def damage(self, version, file="model.onnx"):
        (self.folder / str(version) / file).write_bytes(b"damaged")

    def catalogue(self):
        """As a service started now would see it."""
        return read_catalogue(self.folder, Runtime("cpu"))

    @property
    def default(self):
        return self.catalogue().default
