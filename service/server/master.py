"""Running the application under gunicorn. The master loads no model and makes no CUDA call."""

import gc
import logging
import os
import resource
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.errors import HaltServer

from ...schemas.errors import AcsriskError
from ..api.keys import ApiKeys
from ..monitoring.logs import LOG_CONFIG, details
from ..settings import Settings
from .siblings import Siblings
from .tls import tls_context

logger = logging.getLogger("acsrisk")

_START_UP_SECONDS = 120
# Beside one busy thread, the default of 5 ms makes a 1 ms request take 40.
_SWITCH_INTERVAL_SECONDS = 0.0005


class _Server(BaseApplication):
    def __init__(self, settings: Settings, memory_file: Path) -> None:
        self._memory_file = memory_file
        self.settings, self.siblings = settings, Siblings(settings.worker_count())
        super().__init__()

    def load_config(self) -> None:
        settings = self.settings
        host = settings.host.strip("[]")
        options: dict[str, Any] = {
            "bind": f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}",
            "workers": settings.worker_count(),
            "worker_class": f"{__package__}.worker.Worker",
            "graceful_timeout": settings.drain_seconds,
            "timeout": _START_UP_SECONDS,
            "control_socket_disable": True,
            "logconfig_dict": LOG_CONFIG,
            "pre_fork": self._seat_worker,
            "child_exit": self._forget_worker,
        }
        for name, value in options.items():
            self.cfg.set(name, value)  # pyright: ignore[reportOptionalMemberAccess]

    def load(self) -> Flask:  # pyright: ignore[reportIncompatibleMethodOverride]
        from ..app import create_app

        try:
            app = create_app(self.settings, siblings=self.siblings, memory_file=self._memory_file)
        except AcsriskError as error:
            logger.critical("Cannot start. %s", error)
            sys.exit(Arbiter.WORKER_BOOT_ERROR)
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        # What start-up created stays, so collections during requests need not walk it.
        gc.collect()
        gc.freeze()
        sizes = {
            "workers": self.settings.worker_count(),
            "threads": self.settings.threads_per_worker(),
        }
        logger.info("Worker ready", extra=details(**sizes))
        return app

    def _seat_worker(self, _: Arbiter, worker: Any) -> None:
        worker.seat = self.siblings.reserve()

    def _forget_worker(self, _: Arbiter, worker: Any) -> None:
        from prometheus_client import multiprocess

        multiprocess.mark_process_dead(worker.pid)
        self.siblings.vacate(worker.seat)


def _check(settings: Settings) -> None:
    """Mistakes that would otherwise show only in a worker, or on the first connection."""
    ApiKeys(settings)
    if not settings.models.is_dir():
        raise AcsriskError(f"The model store {settings.models} is not a folder.")
    tls_context(settings)
    host = settings.host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, settings.port), family=family).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise AcsriskError(f"Cannot listen on {host}, port {settings.port}: {reason}.") from error


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard)
        )


def serve(settings: Settings) -> None:
    _check(settings)
    _allow_open_files(settings.max_connections + 256)
    # Before numpy is imported. Its matrices here are small, and its pool is sized to the host.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Before prometheus_client is imported, which is when it reads the variable.
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="acsrisk-metrics-")
    master = os.getpid()
    try:
        _Server(settings, Path(folder, "store.sqlite")).run()
    except HaltServer as halt:
        # gunicorn raises it again when a second worker fails to start while it halts for the first.
        sys.exit(halt.exit_status)
    finally:
        if os.getpid() == master:  # Workers leave through here too.
            shutil.rmtree(folder, ignore_errors=True)
