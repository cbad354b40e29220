"""Opening a bundle or a model's folder outside the service."""

from functools import partial
from pathlib import Path

from ..schemas.errors import AcsriskError
from ..schemas.manifest import BundleError
from ..schemas.requests import Limits
from ..store.bundle import read_bundle
from ..store.catalogue import Catalogue
from ..store.history import read_history
from ..store.layout import is_version, version_folders
from .model import Model
from .runtime.devices import Runtime


def _catalogue(folder: Path, runtime: Runtime) -> Catalogue[Model]:
    catalogue = Catalogue(folder, partial(Model, runtime=runtime, limits=Limits()))
    catalogue.follow(read_history(folder))
    return catalogue


def read_catalogue(folder: Path, runtime: Runtime) -> Catalogue[Model]:
    """A model's folder as a service started now would see it."""
    catalogue = _catalogue(folder, runtime)
    for version in version_folders(folder):
        catalogue.inspect(version)
    catalogue.choose_default()
    return catalogue


def load_model(path: Path, runtime: Runtime) -> Model:
    """A bundle's folder, or a model's folder for its default version."""
    if not path.is_dir():
        raise AcsriskError(f"{path} is not a folder.")
    path = path.absolute()
    if version_folders(path):
        catalogue = read_catalogue(path, runtime)
        if catalogue.default is None:
            reasons = (f"Version {s.version}: {s.reason}" for s in catalogue.statuses())
            raise BundleError(f"{path} has no default. {catalogue.fault or ' '.join(reasons)}")
        return catalogue.loaded[catalogue.default]
    try:
        if is_version(path.name):
            return _catalogue(path.parent, runtime).load_aside(int(path.name))
        bundle = read_bundle(path)
        return Model(bundle, bundle.manifest.spec.name, 0, runtime, Limits())
    except BundleError as error:
        raise BundleError(f"{path} would not load. {error}") from error
