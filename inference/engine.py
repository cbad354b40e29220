"""Rows to risks: choosing a runtime and device for a bundle's weights, and feeding it."""

import logging
import time
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ..schemas.errors import AcsriskError, gist
from ..schemas.manifest import (
    ONNX_FILE,
    RISK_TOLERANCE,
    SHARED_PASS_FILE,
    TORCHSCRIPT_FILE,
    BundleError,
    Manifest,
    PassingFault,
)
from .devices import DeviceError, Runtime, gpu_memory

logger = logging.getLogger("acsrisk")

# Activations for one call: on a CPU, rows cost more once these leave the cache.
_CHUNK_BYTES = {"cpu": 2 << 20, "cuda": 256 << 20}
_MAX_CHUNK_ROWS = 4096


class EngineError(AcsriskError):
    """The weights gave no usable answer. The message never quotes an input."""

    def __init__(self, message: str, fatal: bool = False) -> None:
        super().__init__(message)
        self.fatal = fatal  # The process's CUDA context cannot be trusted again.


class Graph(Protocol):
    engine: str

    def __call__(self, *inputs: np.ndarray) -> np.ndarray: ...


class Engine:
    """One graph, checked against the manifest's check patients, and warm."""

    def __init__(
        self,
        manifest: Manifest,
        file: str,
        content: bytes,
        device: str,
        threads: int,
        chunked: bool = True,
    ) -> None:
        self.device = device
        self._outcomes = len(manifest.spec.outcomes)
        self._shared = list(manifest.shared_pass_features) if file == SHARED_PASS_FILE else []
        self._chunk_rows = _chunk_rows(manifest, device) if chunked else _MAX_CHUNK_ROWS
        try:
            self._graph = _graph_type(file)(content, device, threads)
            patients, expected = manifest.check_patients, manifest.check_risks
            together = self._run(np.ascontiguousarray(patients, dtype=np.float32))
            start = time.thread_time()
            alone = self._run(patients[:1].astype(np.float32))
            self.row_seconds = time.thread_time() - start  # A rough figure, for scheduling.
        except (DeviceError, BundleError):
            raise
        except Exception as error:  # Runtimes share no base class. These inputs are invented.
            kind = (
                PassingFault if device == "cuda" and "memory" in str(error).lower() else BundleError
            )
            raise kind(f"{file} does not run: {gist(error)}") from error
        gap = max(np.abs(together - expected).max(), np.abs(alone - expected[:1]).max())
        if gap > RISK_TOLERANCE:
            raise BundleError(f"{file} misses its check patients' risks by {gap:.2g}.")
        self.name = self._graph.engine

    def risks(self, rows: np.ndarray) -> np.ndarray:
        """[rows, outcomes] for filled, encoded rows."""
        try:
            return self._run(np.ascontiguousarray(rows, dtype=np.float32))
        except EngineError:
            raise
        except Exception as error:
            fatal = self.device == "cuda" and "memory" not in str(error).lower()
            raise EngineError(f"{self.name} failed ({type(error).__name__}).", fatal) from None

    def _run(self, rows: np.ndarray) -> np.ndarray:
        risks = np.empty((len(rows), self._outcomes))
        if not self._shared:
            for start in range(0, len(rows), self._chunk_rows):
                chunk = slice(start, start + self._chunk_rows)
                risks[chunk] = self._call(rows[chunk])
        elif len(rows) == 1:
            risks[:] = self._call(rows, rows, np.zeros(1, np.int64))
        elif len(rows):
            self._run_sharing_passes(rows, risks)
        if not ((risks >= 0) & (risks <= 1)).all():
            raise EngineError("The weights gave a risk that is not a probability.")
        return risks

    def _run_sharing_passes(self, rows: np.ndarray, risks: np.ndarray) -> None:
        """Rows that look the same to the transformer go through it once."""
        seen = np.ascontiguousarray(rows[:, self._shared])
        keys = seen.view(f"V{seen.itemsize * len(self._shared)}").ravel()
        _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(groups, kind="stable")
        groups, start = groups[order].astype(np.int64), 0
        while start < len(rows):
            lowest = groups[start]
            end = min(int(groups.searchsorted(lowest + self._chunk_rows)), start + _MAX_CHUNK_ROWS)
            distinct = rows[first[lowest : groups[end - 1] + 1]]
            members = order[start:end]
            risks[members] = self._call(rows[members], distinct, groups[start:end] - lowest)
            start = end

    def _call(self, rows: np.ndarray, *sharing: np.ndarray) -> np.ndarray:
        risks, expected = self._graph(rows, *sharing), (len(rows), self._outcomes)
        if risks.shape != expected:
            raise EngineError(f"The weights gave an output of shape {risks.shape}, not {expected}.")
        return risks


def _graph_type(file: str) -> type:
    # Imported here, so that a process loads only the runtime it needs, and only after it forks.
    if file != TORCHSCRIPT_FILE:
        from .onnx_runtime import OnnxGraph

        return OnnxGraph
    try:
        from .torchscript import TorchScriptGraph
    except ModuleNotFoundError as error:
        raise BundleError(f"It has no {ONNX_FILE}, and {file} needs the torch extra.") from error
    return TorchScriptGraph


def _chunk_rows(manifest: Manifest, device: str) -> int:
    network = manifest.spec.network
    tokens = len(manifest.shared_pass_features or manifest.spec.features)
    floats = tokens * (network.width * (4 + 2 * network.feed_forward_factor))
    floats += 2 * network.heads * tokens**2
    return int(np.clip(_CHUNK_BYTES[device] / (4 * floats), 4, _MAX_CHUNK_ROWS))


def open_engine(manifest: Manifest, weights: Mapping[str, bytes], runtime: Runtime) -> Engine:
    memory = None if runtime.device == "cpu" else gpu_memory()
    if memory:
        needed = 3 * max(map(len, weights.values())) + 2 * _CHUNK_BYTES["cuda"]
        if (free := memory.total - memory.used) < needed:
            raise PassingFault(
                f"It needs about {needed >> 20} MiB on the GPU; {free >> 20} MiB are free."
            )
    if memory or runtime.device == "cuda":
        try:
            return _open(manifest, weights, "cuda", runtime.threads)
        except DeviceError as error:
            if runtime.device == "cuda":
                raise
            logger.warning("There is a GPU, but this model runs on the CPU. %s", error)
    return _open(manifest, weights, "cpu", runtime.threads)


def _open(manifest: Manifest, weights: Mapping[str, bytes], device: str, threads: int) -> Engine:
    main = ONNX_FILE if ONNX_FILE in weights else TORCHSCRIPT_FILE
    engine = Engine(manifest, main, weights[main], device, threads)
    if main == ONNX_FILE and SHARED_PASS_FILE in weights:
        return Engine(manifest, SHARED_PASS_FILE, weights[SHARED_PASS_FILE], device, threads)
    return engine
