"""The models that a worker serves, kept in step with the store by polling."""

import logging
import threading
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..inference.model import Model
from ..inference.runtime.devices import (
    DeviceError,
    Runtime,
    cpu_quota,
    gpu_memory,
    return_freed_memory,
)
from ..schemas.errors import shorten
from ..schemas.manifest import BundleError
from ..store.bundle import Bundle
from ..store.catalogue import STATES, Catalogue, Status
from ..store.layout import PROMOTION_FILE, model_folders, version_folders
from .api.errors import Problem, unavailable
from .monitoring.logs import details
from .monitoring.metrics import Metrics
from .monitoring.observer import ModelObserver
from .server.siblings import Siblings
from .settings import Settings, comma_separated

logger = logging.getLogger("acsrisk")

# (model, version or None for its promotion file) -> what changes whenever its files do.
_Scan = dict[tuple[str, int | None], object]


@dataclass(frozen=True)
class Served:
    """One model at one moment. Requests read these without a lock, and finish on what they read."""

    default: Model | None
    loaded: dict[int, Model]
    statuses: list[Status]
    fault: str | None


def _stamp(file: Path) -> object:
    try:
        stat = file.stat()
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _scan(store: Path, last: _Scan) -> _Scan:
    found: _Scan = {}
    for name, model in model_folders(store).items():
        try:
            found[name, None] = (_stamp(model / PROMOTION_FILE),)
            for version, folder in version_folders(model).items():
                found[name, version] = _folder_stamp(folder)
        except OSError:  # One unreadable model must not stop the others from changing.
            found |= {key: stamp for key, stamp in last.items() if key[0] == name}
    return found


def _folder_stamp(folder: Path) -> object:
    try:
        return {file.name: _stamp(file) for file in folder.iterdir()}
    except OSError as error:
        return error.errno


class Registry:
    def __init__(
        self, settings: Settings, metrics: Metrics, siblings: Siblings | None = None
    ) -> None:
        self._siblings, self._cpus = siblings, cpu_quota()
        self._settings, self._metrics = settings, metrics
        self._runtime = Runtime(settings.device, settings.threads_per_worker())
        self._catalogues: dict[str, Catalogue] = {}
        self._lock = threading.Lock()
        self._last_scan: _Scan = {}
        self._applied: _Scan = {}
        self._last_used: dict[tuple[str, int], float] = {}
        self._block_times: dict[str, float] = {}
        self._started = self._store_unreadable = False
        self.served: dict[str, Served] = {}
        if settings.device == "cuda" and not gpu_memory():
            raise DeviceError("--device cuda was asked for, but no NVIDIA GPU is visible.")
        self.poll()
        self._started = True
        if not self.served:
            logger.warning("%s holds no <name>/<version>/ folder yet.", settings.models)

    def watch(self) -> None:
        """Polls for as long as the process lives."""
        while True:
            time.sleep(self._settings.poll_seconds)
            try:
                self.poll()
            except Exception:
                logger.exception("Polling the store failed; the loaded models go on serving.")

    def poll(self) -> None:
        try:
            scan = _scan(self._settings.models, self._last_scan)
            self._store_unreadable = False
        except OSError as error:
            if not self._store_unreadable:
                logger.error("Cannot read the store; the loaded models go on serving: %s", error)
            scan, self._store_unreadable = self._last_scan, True
        # A change counts once it is the same in two polls: a copy or a swap may be under way.
        previous, self._last_scan = self._last_scan if self._started else scan, scan
        changes = [
            key
            for key in scan.keys() | self._applied.keys()
            if previous.get(key) == scan.get(key) != self._applied.get(key)
        ]
        with self._lock:
            for key in changes:
                self._apply(*key, scan.get(key))
            for name, catalogue in list(self._catalogues.items()):
                self._settle(name, catalogue, changed=any(key[0] == name for key in changes))
        if changes:
            return_freed_memory()
        self._report_ages_and_memory()

    def _apply(self, name: str, version: int | None, stamp: object) -> None:
        if name not in self._catalogues:
            self._catalogues[name] = Catalogue(
                self._settings.models / name, self._load, partial(self._report_fault, name)
            )
            self._metrics.load_failures.labels(name)
        catalogue = self._catalogues[name]
        if version is None:
            catalogue.read_promotion()
        elif stamp is None:
            catalogue.forget(version)
        else:
            catalogue.inspect(version)
        if stamp is None:
            del self._applied[name, version]
        else:
            self._applied[name, version] = stamp

    def _settle(self, name: str, catalogue: Catalogue, changed: bool) -> None:
        # Versions that the default does not depend on are tried one a poll, after start-up.
        untried = catalogue.untried() if self._started else None
        if changed or untried is not None:
            if not changed and untried is not None:
                catalogue.open(untried)
            self._publish(name, catalogue)

    def _load(self, bundle: Bundle, name: str, version: int) -> Model:
        try:
            model = Model(bundle, name, version, self._runtime, self._settings.limits)
        except DeviceError as error:
            if not self._started:
                raise
            raise BundleError(str(error)) from error
        model.predictor.observer = ModelObserver(model, self._metrics, self._block_times)
        if siblings := self._siblings:
            cpus = self._cpus
            model.predictor.engine.threads_now = lambda: max(
                1, cpus // (1 + siblings.others_busy())
            )
        return model

    def _publish(self, name: str, catalogue: Catalogue) -> None:
        default = catalogue.choose_default()
        others = [version for version in catalogue.loaded if version != catalogue.default]
        pinned = sorted(
            (version for version in others if (name, version) in self._last_used),
            key=lambda version: -self._last_used[name, version],
        )
        for version in set(others) - set(pinned[: self._settings.max_pinned]):
            del catalogue.loaded[version]
        before = self.served.get(name, Served(None, {}, [], None))
        now = Served(default, dict(catalogue.loaded), catalogue.statuses(), catalogue.fault)
        served = {**self.served, name: now}
        if not catalogue.versions:
            del served[name]
        self.served = dict(sorted(served.items()))
        self._report_change(name, before, now)

    def _report_fault(self, name: str, version: int | None, reason: str) -> None:
        self._metrics.load_failures.labels(name).inc()
        logger.error("Version refused", extra=details(model=name, version=version, reason=reason))

    def _report_change(self, name: str, before: Served, now: Served) -> None:
        metrics = self._metrics
        for version, model in (before.loaded | now.loaded).items():
            metrics.loaded.labels(name, str(version), model.device).set(version in now.loaded)
        states = Counter(status.state for status in now.statuses)
        for state in STATES:
            metrics.versions.labels(name, state).set(states[state])
        metrics.default_version.labels(name).set(now.default.version if now.default else -1)
        if (model := now.default) and model is not before.default:
            where = {"device": model.device, "engine": model.engine}
            logger.info("Serving", extra=details(model=name, version=model.version, **where))
        elif before.default and not model:
            logger.error("No version can serve", extra=details(model=name))
        for status in set(now.statuses) - set(before.statuses):
            if status.state == "HELD":
                facts = details(model=name, version=status.version, reason=status.reason)
                logger.warning("Version held", extra=facts)

    def _report_ages_and_memory(self) -> None:
        for name, completed in list(self._block_times.items()):
            self._metrics.block_age.labels(name).set(time.monotonic() - completed)
        devices = {served.default.device for served in self.served.values() if served.default}
        if "cuda" in devices and (memory := gpu_memory()):
            self._metrics.gpu_memory.labels("used").set(memory.used)
            self._metrics.gpu_memory.labels("total").set(memory.total)

    def is_ready(self) -> bool:
        serving = {name for name, served in self.served.items() if served.default}
        return bool(serving) and serving >= set(comma_separated(self._settings.required_models))

    def loaded(self, name: str, version: int | None) -> Model | None:
        served = self.served.get(name)
        if served is None:
            known = ", ".join(self.served) or "none"
            raise Problem(
                404, "MODEL_NOT_FOUND", f"No model is named {shorten(name)}; known: {known}."
            )
        if version is None:
            if served.default is None:
                raise unavailable(
                    "MODEL_UNAVAILABLE", f"{name} has no default; see /api/v1/models."
                )
            return served.default
        if version in served.loaded:
            self._last_used[name, version] = time.monotonic()
        return served.loaded.get(version)

    def model(self, name: str, version: int | None) -> Model:
        if model := self.loaded(name, version):
            return model
        assert version is not None
        with self._lock:
            return self._open_pinned(name, version)

    def _open_pinned(self, name: str, version: int) -> Model:
        catalogue = self._catalogues[name]
        # Another worker may have seen it first, and named it in an answer.
        if version not in catalogue.versions and (catalogue.folder / str(version)).is_dir():
            self._apply(name, version, _folder_stamp(catalogue.folder / str(version)))
        if version not in catalogue.versions:
            raise Problem(
                404, "VERSION_NOT_FOUND", f"The store has no version {version} of {name}."
            )
        if model := catalogue.open(version):
            self._last_used[name, version] = time.monotonic()
        self._publish(name, catalogue)
        if model is None:
            reason = catalogue.versions[version].fault
            raise Problem(
                409, "VERSION_INVALID", f"Version {version} of {name} cannot serve. {reason}"
            )
        return model
