"""The models that a worker serves, kept in step with the store."""

import logging
import time
import zlib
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
from ..schemas.manifest import BundleError, PassingFault
from ..store.bundle import Bundle
from ..store.catalogue import Catalogue, Status
from ..store.memory import Memory
from .api.errors import Problem, unavailable
from .monitoring.metrics import Metrics
from .monitoring.observer import ModelObserver
from .monitoring.shadow import Shadows
from .monitoring.store_report import StoreReport
from .pins import Pins
from .reading import StoreReader
from .server.siblings import Siblings
from .settings import Settings, comma_separated
from .watching import Watched, Watcher

logger = logging.getLogger("acsrisk")


@dataclass(frozen=True)
class Served:
    """One model at one moment. Requests read these without a lock, and finish on what they read."""

    default: Model | None
    statuses: dict[int, Status]
    fault: str | None
    catalogue: Catalogue[Model]


class Registry:
    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        siblings: Siblings | None = None,
        memory_file: Path | None = None,
    ) -> None:
        if settings.device == "cuda" and not gpu_memory():
            raise DeviceError("--device cuda was asked for, but no NVIDIA GPU is visible.")
        self._settings, self._metrics, self._siblings = settings, metrics, siblings
        self._runtime = Runtime(settings.device, settings.threads_per_worker())
        self._memory = Memory(memory_file)
        self._reader = StoreReader(settings.models, settings.store_seconds)
        self._watcher = Watcher(self._reader, self._new_catalogue)
        self._pins = Pins(settings.max_pinned, always=settings.shadow_versions)
        self._report = StoreReport(metrics)
        self.shadows = Shadows(settings.shadow_versions, self._shadow, self._is_default, metrics)
        self.served: dict[str, Served] = {}
        self._started = False
        self.poll()
        self._started = True

    def watch(self) -> None:
        """Polls for as long as the process lives."""
        while True:
            time.sleep(self._settings.poll_seconds)
            try:
                self.poll()
            except Exception:
                logger.exception("Polling the store failed; the loaded models go on serving.")

    def poll(self) -> None:
        changed = self._watcher.poll(at_once=not self._started)
        for name, watched in self._watcher.models.items():
            # Versions that the default does not depend on are tried one a poll, after start-up.
            untried = watched.catalogue.untried() if self._started else None
            if name in changed:
                self._publish(name, watched)
            elif untried is not None:
                watched.catalogue.open(untried)
                self._publish(name, watched)
        for name in changed - self._watcher.models.keys():
            self.served = {other: self.served[other] for other in self.served if other != name}
            self._report.model_changed(name, None, [])
        if changed:
            self._pins.keep_only(self._is_still_pinnable)
            return_freed_memory()
        self._report.faults(self._faults())
        self._report_loaded()

    def _new_catalogue(self, name: str) -> Catalogue[Model]:
        self._metrics.load_failures.labels(name)
        on_fault = partial(self._report.refused, name)
        folder = self._settings.models / name
        return Catalogue(folder, self._load, on_fault, self._reader.bundle, self._memory)

    def _load(self, bundle: Bundle, name: str, version: int) -> Model:
        try:
            model = Model(bundle, name, version, self._runtime, self._settings.limits)
        except DeviceError as error:
            if not self._started:
                raise
            raise BundleError(str(error)) from error
        model.predictor.observer = ModelObserver(
            model, self._metrics, self._report.block_times, self.shadows.listener(model)
        )
        if siblings := self._siblings:
            cpus = cpu_quota()
            model.predictor.engine.threads_now = lambda: max(
                1, cpus // (1 + siblings.others_busy())
            )
        return model

    def _publish(self, name: str, watched: Watched) -> None:
        catalogue = watched.catalogue
        default = catalogue.choose_default()
        for version in catalogue.loaded.keys() - {catalogue.default}:
            del catalogue.loaded[version]
        statuses = catalogue.statuses()
        fault = watched.outage or catalogue.fault
        if statuses or fault:
            by_version = {status.version: status for status in statuses}
            served = self.served | {name: Served(default, by_version, fault, catalogue)}
            self.served = dict(sorted(served.items()))
        self._report.model_changed(name, default, statuses)

    def _is_still_pinnable(self, model: Model) -> bool:
        """Deleting a version frees its number; overwriting it does not."""
        if self._is_default(model.name, model.version):
            return False
        return self._memory.digest(model.name, model.version) == model.digest

    def _faults(self) -> dict[tuple[str, str], str]:
        """(model, or "" for the whole store; kind) -> reason."""
        found = {("", "unreadable"): self._watcher.outage}
        for name, watched in self._watcher.models.items():
            versions = watched.catalogue.versions.values()
            passing = (own.fault or own.warning for own in versions if own.retry_at)
            # The whole store's outage is one fault, whichever model's read it interrupted.
            if not self._watcher.outage:
                found[name, "unreadable"] = watched.outage or next(passing, None)
            found[name, "history"] = watched.catalogue.history_fault
            found[name, "ambiguous"] = watched.catalogue.decision.doubt
        return {key: reason for key, reason in found.items() if reason}

    def _defaults(self) -> list[Model]:
        return [served.default for served in self.served.values() if served.default]

    def _report_loaded(self) -> None:
        self._report.loaded([*self._defaults(), *self._pins.models()])

    def signature(self) -> int:
        """The same for workers that give unpinned requests the same answers."""
        defaults = [(model.name, model.version, model.digest) for model in self._defaults()]
        return zlib.crc32(repr(defaults).encode()) >> 1

    def is_ready(self) -> bool:
        serving = {model.name for model in self._defaults()}
        return bool(serving) and serving >= set(comma_separated(self._settings.required_models))

    def _is_default(self, name: str, version: int) -> bool:
        served = self.served.get(name)
        return bool(served and served.default and served.default.version == version)

    def _shadow(self, name: str, version: int) -> Model:
        status = self.served[name].statuses.get(version) if name in self.served else None
        if status is None or status.state == "INVALID":
            raise BundleError(status.reason if status else "The store has no such version.")
        try:
            return self.model(name, version)
        except Problem as problem:
            raise BundleError(problem.detail) from None

    def knows(self, name: str, version: int) -> bool:
        served = self.served.get(name)
        return served is not None and version in served.statuses

    def loaded(self, name: str, version: int | None) -> Model | None:
        """Never waits: None if the pinned version is not in memory."""
        served = self._served(name)
        default = served.default
        if version is not None and (default is None or default.version != version):
            return self._pins.get(name, version)
        if default is None:
            raise unavailable("MODEL_UNAVAILABLE", f"{name} has no default; see /api/v1/models.")
        return default

    def _served(self, name: str) -> Served:
        if served := self.served.get(name):
            return served
        if self._watcher.outage or not self.served:
            raise unavailable("MODEL_UNAVAILABLE", "The model store is empty, or cannot be read.")
        known = ", ".join(self.served)
        raise Problem(404, "MODEL_NOT_FOUND", f"No model is named {shorten(name)}; known: {known}.")

    def model(self, name: str, version: int | None) -> Model:
        if model := self.loaded(name, version):
            return model
        assert version is not None
        subject = f"Version {version} of {name}"
        try:
            model = self._load_pinned(self._served(name), version)
        except PassingFault as fault:
            detail = f"{subject} cannot serve just now. {fault}"
            raise unavailable("MODEL_UNAVAILABLE", detail) from None
        except BundleError as error:
            raise Problem(409, "VERSION_INVALID", f"{subject} cannot serve. {error}") from None
        self._pins.add(model)
        self._report_loaded()
        return model

    def _load_pinned(self, served: Served, version: int) -> Model:
        name, status = served.catalogue.name, served.statuses.get(version)
        if status and status.state == "INVALID" and not status.may_pass:
            raise BundleError(status.reason)
        watched = self._watcher.models.get(name)
        if outage := self._watcher.outage or (watched and watched.outage):
            raise PassingFault(outage)
        # Even one that no poll has seen yet: another worker may have named it in an answer.
        if not self._reader.has_version(name, version):
            detail = f"The store has no version {version} of {name}."
            raise Problem(404, "VERSION_NOT_FOUND", detail)
        return served.catalogue.load_aside(version)
