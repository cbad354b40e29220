"""Running the application under gunicorn. The master loads no model and makes no CUDA call."""

import gc
import logging
import os
import resource
import shutil
import signal
import socket
import ssl
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.errors import HaltServer
from gunicorn.glogging import Logger

from ...schemas.errors import AcsriskError
from ..api.keys import ApiKeys
from ..monitoring.logs import LOG_CONFIG, details
from ..settings import Settings
from .intake import RESERVED_DESCRIPTORS
from .siblings import Siblings

logger = logging.getLogger("acsrisk")

_START_UP_SECONDS = 120
_RETRY_SECONDS = 1
# At the default of 2,000, every group of requests sets off several collections that free nothing.
_OBJECTS_A_COLLECTION = 20_000
# Beside one busy thread, the default of 5 ms makes a 1 ms request take 40.
_SWITCH_INTERVAL_SECONDS = 0.0005


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        if settings.tls_key or settings.tls_client_ca:
            raise AcsriskError("--tls-key and --tls-client-ca need --tls-cert.")
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.tls_client_ca)
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise AcsriskError(f"Cannot use the TLS files: {error}") from error
    if settings.tls_client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class _Log(Logger):
    # gunicorn's access lines hold raw paths and query strings, and it builds even those it drops.
    access_log_enabled = False  # pyright: ignore


class _Server(BaseApplication):
    """Workers inherit its keys and certificate, so one can start while their files are bad."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.keys, self.tls = ApiKeys(settings), _tls_context(settings)
        self.siblings = Siblings(settings.worker_count())
        self.has_served = False
        super().__init__()

    def load_config(self) -> None:
        settings = self.settings
        host = settings.host.strip("[]")
        options: dict[str, Any] = {
            "bind": f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}",
            "workers": settings.worker_count(),
            "worker_class": f"{__package__}.asgi_worker.Worker",
            "logger_class": _Log,
            "limit_request_field_size": 1 << 15,
            "forwarded_allow_ips": "",
            "asgi_disconnect_grace_period": 0,
            "keepalive": settings.keep_alive_seconds,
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
        from ..app import Shared, create_app
        from ..monitoring.metric_files import write_metrics_as

        try:
            write_metrics_as(self.siblings.name_of(self.siblings.own_seat, os.getpid()))
            shared = Shared(self.siblings, self.keys, self.folder / "store.sqlite")
            app = create_app(self.settings, shared=shared)
        except Exception as error:
            is_ours = isinstance(error, AcsriskError)
            logger.critical("Cannot start. %s", error if is_ours else "", exc_info=not is_ours)
            if not self.has_served:
                sys.exit(Arbiter.WORKER_BOOT_ERROR)  # Which ends the whole service.
            time.sleep(_RETRY_SECONDS)
            sys.exit(1)
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        # What start-up created stays, so collections during requests need not walk it.
        gc.collect()
        gc.freeze()
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        self.siblings.report_loaded()
        sizes = {
            "workers": self.settings.worker_count(),
            "threads": self.settings.threads_per_worker(),
        }
        logger.info("Worker ready", extra=details(**sizes))
        return app

    def _seat_worker(self, _: Arbiter, worker: Any) -> None:
        self.has_served = self.siblings.any_has_loaded
        worker.seat = self.siblings.reserve()

    def _forget_worker(self, _: Arbiter, worker: Any) -> None:
        from prometheus_client import multiprocess

        multiprocess.mark_process_dead(self.siblings.name_of(worker.seat, worker.pid))
        self.siblings.vacate(worker.seat)


class _Master(Arbiter):
    """On SIGHUP it replaces the workers, and stops none before a successor takes traffic."""

    def __init__(self, server: _Server) -> None:
        super().__init__(server)
        self._server = server
        self._outdated: set[int] = set()
        self._stopping: set[int] = set()

    def handle_hup(self) -> None:
        try:
            self._server.tls = _tls_context(self._server.settings)
        except AcsriskError as error:
            logger.error("The certificate in use stays in use. %s", error)
        self._outdated = set(self.WORKERS)

    def manage_workers(self) -> None:
        """gunicorn calls this every second, and after each signal."""
        self._server.keys.refresh()
        living: dict[int, Any] = {
            pid: own for pid, own in self.WORKERS.items() if pid not in self._stopping
        }
        self._stopping &= self.WORKERS.keys()
        self._outdated &= living.keys()
        current = [worker for pid, worker in living.items() if pid not in self._outdated]
        try:
            self._restore_folder()
            for _ in range(self.num_workers - len(current)):
                self.spawn_worker()
        except OSError as error:
            logger.error("Cannot start a worker, or keep its files: %s.", error.strerror)

        def takes_traffic(pid: int) -> bool:
            return self._server.siblings.takes_traffic(living[pid].seat)

        successors = sum(takes_traffic(worker.pid) for worker in current)
        needed = max(0, self.num_workers - successors)
        for pid in sorted(self._outdated, key=takes_traffic, reverse=True)[needed:]:
            self._stopping.add(pid)
            self.kill_worker(pid, signal.SIGTERM)

    def _restore_folder(self) -> None:
        folder = self._server.folder
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True)
            logger.error("The metrics' folder was removed. SIGHUP brings every worker's back.")


def _check(settings: Settings) -> None:
    """Mistakes that would otherwise show only in a worker."""
    if not settings.models.is_dir():
        raise AcsriskError(f"The model store {settings.models} is not a folder.")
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
    _allow_open_files(settings.max_connections + 4 * RESERVED_DESCRIPTORS)
    # Before numpy is imported. Its matrices here are small, and its pool is sized to the host.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Before prometheus_client is imported, which is when it reads the variable.
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="acsrisk-metrics-")
    master = os.getpid()
    try:
        server = _Server(settings, Path(folder))
        _check(settings)
        _Master(server).run()
    except HaltServer as halt:
        # gunicorn raises it again when a second worker fails to start while it halts for the first.
        sys.exit(halt.exit_status)
    finally:
        if os.getpid() == master:  # Workers leave through here too.
            shutil.rmtree(folder, ignore_errors=True)
