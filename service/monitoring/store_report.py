"""What the log and the metrics say of the store, and of the versions that a worker holds."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from ...inference.model import Model
from ...inference.runtime.devices import gpu_memory
from ...store.catalogue import STATES, Status
from .logs import details
from .metrics import Metrics

logger = logging.getLogger("acsrisk")


class StoreReport:
    """Logs each change once."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._defaults: dict[str, tuple[int, str]] = {}
        self._held: dict[str, set[Status]] = {}
        self._faults: Mapping[tuple[str, str], str] = {}
        self._loaded: set[tuple[str, str, str]] = set()
        self._loaded_lock = threading.Lock()
        # Model -> when its last block of predictions was completed.
        self.block_times: dict[str, float] = {}
        metrics.store_fault.labels("", "unreadable").set(0)

    def refused(self, name: str, version: int, reason: str) -> None:
        self._metrics.load_failures.labels(name).inc()
        logger.error("Version refused", extra=details(model=name, version=version, reason=reason))

    def model_changed(self, name: str, default: Model | None, statuses: Sequence[Status]) -> None:
        states = Counter(status.state for status in statuses)
        for state in STATES:
            self._metrics.versions.labels(name, state).set(states[state])
        self._metrics.default_version.labels(name).set(default.version if default else -1)
        before = self._defaults.pop(name, None)
        if default:
            self._defaults[name] = default.version, default.digest
            if before != self._defaults[name]:
                where = {"device": default.device, "engine": default.engine}
                logger.info("Serving", extra=details(model=name, version=default.version, **where))
        elif before:
            logger.error("No version can serve", extra=details(model=name))
        held = {status for status in statuses if status.state == "HELD"}
        for status in held - self._held.get(name, set()):
            facts = details(model=name, version=status.version, reason=status.reason)
            logger.warning("Version held", extra=facts)
        self._held[name] = held

    def faults(self, reasons: Mapping[tuple[str, str], str]) -> None:
        """Every fault that there is now, by model and kind."""
        for name, kind in reasons.keys() | self._faults.keys():
            reason = reasons.get((name, kind))
            if reason == self._faults.get((name, kind)):
                continue
            self._metrics.store_fault.labels(name, kind).set(reason is not None)
            facts = details(model=name or None, kind=kind, reason=reason)
            if reason:
                logger.error("The store has a fault; what is loaded goes on serving", extra=facts)
            else:
                logger.info("The store's fault is over", extra=facts)
        self._faults = reasons

    def loaded(self, models: Sequence[Model]) -> None:
        """Every model in memory. Any thread may call it."""
        now = {(model.name, str(model.version), model.device) for model in models}
        with self._loaded_lock:
            for labels in now ^ self._loaded:
                self._metrics.loaded.labels(*labels).set(labels in now)
            self._loaded = now
        for name, completed in list(self.block_times.items()):
            self._metrics.block_age.labels(name).set(time.monotonic() - completed)
        if any(model.device == "cuda" for model in models) and (memory := gpu_memory()):
            self._metrics.gpu_memory.labels("used").set(memory.used)
            self._metrics.gpu_memory.labels("total").set(memory.total)
