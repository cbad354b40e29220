"""Prometheus metrics. Under `acsrisk serve` they are shared by all workers through files."""

import collections
import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_MOST_LABELLED_VERSIONS = 25
_PATIENTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)


def observe_all(histogram: Histogram, values: Sequence[float]) -> None:
    """As `observe` for each, with one write to the shared file for each bucket."""
    histogram._sum.inc(sum(values))
    bounds = histogram._upper_bounds
    for bucket, count in collections.Counter(bisect_left(bounds, own) for own in values).items():
        histogram._buckets[bucket].inc(count)


class Metrics:
    """Labels come from routes and the store, never from a request."""

    def __init__(self) -> None:
        self._labelled_versions: dict[str, set[int]] = {}
        self._series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="acsrisk", registry=registry)
        histogram = partial(Histogram, namespace="acsrisk", registry=registry)
        gauge = partial(Gauge, namespace="acsrisk", registry=registry)
        latest = partial(gauge, multiprocess_mode="mostrecent")
        by_route = ["route", "method", "status"]
        self.requests = counter("requests", "Requests answered.", by_route)
        self.request_seconds = histogram(
            "request_duration_seconds", "Time to answer a request.", by_route, buckets=_SECONDS
        )
        self.in_flight = gauge(
            "requests_in_flight", "Requests queued or running.", multiprocess_mode="livesum"
        )
        self.shed = counter("requests_shed", "Requests refused for overload.", ["route"])
        self.log_lines_dropped = counter("log_lines_dropped", "Lines that nothing read in time.")
        self.inference_seconds = histogram(
            "inference_duration_seconds",
            "Time in the network, for each call of it.",
            ["model", "version"],
            buckets=_SECONDS,
        )
        self.stage_seconds = histogram(
            "stage_duration_seconds",
            "Time in each stage of a request.",
            ["model", "version", "stage"],
            buckets=_SECONDS,
        )
        self.batch_size = histogram(
            "batch_size", "Patients scored in one request.", ["model"], buckets=_PATIENTS
        )
        self.loaded = gauge(
            "model_loaded",
            "Workers that hold this version.",
            ["model", "version", "device"],
            multiprocess_mode="livesum",
        )
        self.default_version = gauge(
            "model_default_version",
            "The default version, the lowest if workers differ; -1 for none.",
            ["model"],
            multiprocess_mode="livemin",
        )
        self.versions = gauge(
            "model_versions",
            "Versions in the store, by state.",
            ["model", "state"],
            multiprocess_mode="livemax",
        )
        self.load_failures = counter(
            "model_load_failures", "Versions refused or overwritten, in each worker.", ["model"]
        )
        self.store_fault = gauge(
            "store_fault",
            "1 while the store, or a model in it, is unreadable, ambiguous or short of history.",
            ["model", "kind"],
            multiprocess_mode="livemax",
        )
        self.standing_by = gauge(
            "workers_standing_by",
            "New workers that take no traffic, since they cannot serve what the others do.",
            multiprocess_mode="livesum",
        )
        self.gpu_memory = latest("gpu_memory_bytes", "Memory of the GPU in use.", ["kind"])
        by_feature = ["model", "feature"]
        self.imputed_ratio = latest(
            "feature_imputed_ratio", "Share of the last block that was not measured.", by_feature
        )
        self.feature_drift = latest(
            "feature_drift_psi", "Stability index of the last block against training.", by_feature
        )
        self.risk_drift = latest(
            "risk_drift_psi", "The same for predicted risk.", ["model", "outcome"]
        )
        self.block_age = gauge(
            "drift_block_age_seconds",
            "Time since the last block of predictions was completed.",
            ["model"],
            multiprocess_mode="livemin",
        )
        self.shadow_patients = counter(
            "shadow_patients",
            "Patients that a shadow scored, refused, or dropped for lack of time.",
            ["model", "version", "result"],
        )
        self.shadow_risk_ratio = latest(
            "shadow_risk_ratio",
            "A shadow's mean risk over the default's, in the last block.",
            ["model", "version", "outcome"],
        )
        self.shadow_flips = latest(
            "shadow_flipped_ratio",
            "Share of the last block that a shadow would move to high or to low risk.",
            ["model", "version", "outcome", "to"],
        )

    def answered(self, route: str, method: str, status: int, seconds: float, shed: bool) -> None:
        labels = route, method, status
        if labels not in self._series:
            self._series[labels] = (
                self.requests.labels(*labels),
                self.request_seconds.labels(*labels),
            )
        count, duration = self._series[labels]
        count.inc()
        duration.observe(seconds)
        if shed:
            self.shed.labels(route).inc()

    def version_label(self, model: str, version: int) -> str:
        """Series cannot be removed, so only so many versions get histograms of their own."""
        labelled = self._labelled_versions.setdefault(model, set())
        if len(labelled) < _MOST_LABELLED_VERSIONS:
            labelled.add(version)
        return str(version) if version in labelled else "other"

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        across_workers = CollectorRegistry()
        MultiProcessCollector(across_workers)
        return generate_latest(across_workers)
