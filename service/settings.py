"""Every setting of the service. Each is an option of `acsrisk serve` and an ACSRISK_* variable."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import DEMO_MODELS
from ..inference.runtime.devices import Device, cpu_quota, gpu_memory
from ..schemas.errors import AcsriskError
from ..schemas.requests import Limits
from ..store.layout import is_version

_MOST_DEFAULT_WORKERS = 8
_DEFAULT_WORKERS_ON_GPU = 2


def _setting(default: Any, description: str, least: float = 1) -> Any:
    return dataclasses.field(default=default, metadata={"help": description, "least": least})


@dataclass(frozen=True)
class Settings:
    models: Path = _setting(DEMO_MODELS, "The model store. Default: the demo models.")
    host: str = _setting("127.0.0.1", "The address to listen on.")
    port: int = _setting(8000, "The port to listen on.", least=0)
    device: Device = _setting("auto", "Where models run. With cuda, anything else is an error.")
    workers: int | None = _setting(None, "Processes. Default: one a CPU, up to 8; 2 on a GPU.")
    required_models: str = _setting("", "Comma-separated models without which it is not ready.")
    poll_seconds: float = _setting(0.5, "How often the store is read.", least=0.01)
    store_seconds: float = _setting(5.0, "How long to wait for a read from the store.", 0.1)
    shadow: str = _setting("", "Comma-separated NAME:VERSION: these also score live predictions.")
    max_pinned: int = _setting(2, "Versions of a model kept loaded beside its default.")
    api_keys: str = _setting("", "Comma-separated API keys. Prefer the variable to the option.")
    api_key_file: Path | None = _setting(None, "A file with one API key a line.")
    allow_open: bool = _setting(False, "Serve beyond loopback without API keys.")
    tls_cert: Path | None = _setting(None, "The server's certificate chain, PEM.")
    tls_key: Path | None = _setting(None, "Its private key, PEM.")
    tls_client_ca: Path | None = _setting(None, "Require client certificates signed by this CA.")
    max_body_bytes: int = _setting(1 << 20, "The largest body, batches aside.")
    max_batch_bytes: int = _setting(16 << 20, "The largest body of a batch.")
    max_patients: int = _setting(Limits.max_patients, "Patients in a batch.")
    max_scenarios: int = _setting(Limits.max_scenarios, "Scenarios in a request.")
    max_grid_points: int = _setting(Limits.max_grid_points, "Points in a dependence grid.")
    max_visits: int = _setting(Limits.max_visits, "Earlier visits of a patient.")
    max_wait_seconds: float = _setting(0.5, "After this long in a long queue: 503.", 0)
    max_batch_wait_seconds: float = _setting(10.0, "The same for a batch.", least=0)
    max_connections: int = _setting(2000, "Open connections for each worker.")
    header_seconds: float = _setting(10.0, "Time allowed to send a request's headers.", 0.1)
    request_seconds: float = _setting(60.0, "Time allowed for a whole request and answer.", 0.1)
    keep_alive_seconds: int = _setting(75, "How long an idle connection stays open.")
    drain_seconds: int = _setting(30, "Time allowed to finish requests after SIGTERM.")
    access_log: bool = _setting(True, "Log a line for each request.")

    def __post_init__(self) -> None:
        _ = self.shadow_versions  # So that a mistake shows before any worker starts.

    @property
    def limits(self) -> Limits:
        return Limits(*(getattr(self, limit.name) for limit in dataclasses.fields(Limits)))

    @property
    def shadow_versions(self) -> list[tuple[str, int]]:
        versions = []
        for stated in dict.fromkeys(comma_separated(self.shadow)):
            name, _, version = stated.rpartition(":")
            if not name or not is_version(version):
                raise AcsriskError(
                    f"--shadow takes NAME:VERSION, such as acs-mace:2, not {stated}."
                )
            versions.append((name, int(version)))
        return versions

    def worker_count(self) -> int:
        if self.workers:
            return self.workers
        # Each worker on a GPU holds a CUDA context of its own.
        on_gpu = self.device != "cpu" and gpu_memory()
        return min(cpu_quota(), _DEFAULT_WORKERS_ON_GPU if on_gpu else _MOST_DEFAULT_WORKERS)

    def threads_per_worker(self) -> int:
        return max(1, cpu_quota() // self.worker_count())


def comma_separated(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
