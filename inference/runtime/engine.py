"""Rows to risks: feeding one of a bundle's graphs, and holding it to the check patients."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from ...schemas.errors import AcsriskError
from ...schemas.manifest import (
    ONNX_FILE,
    REDUCED_FILE,
    RISK_TOLERANCE,
    TORCHSCRIPT_FILE,
    BundleError,
    Manifest,
    PassingFault,
)
from .cuda_graphs import BUCKETS, Recording, Replayer, on_device_thread, release_on_device_thread
from .devices import DeviceError, cuda_cause, is_out_of_memory
from .threads import share_out

# Activations for one call. On a CPU these stay in the cache, and leave pieces for other threads.
CHUNK_BYTES = {"cpu": 4 << 20, "cuda": 256 << 20}
# What a model's activations may come to on a GPU, over calls of every size.
GPU_BYTES_A_MODEL = 3 * CHUNK_BYTES["cuda"]
_MAX_CHUNK_ROWS = 4096
# Sorting rows into groups takes about as long as this share of a chunk's passes.
_GROUPING_COST = 1 / 64
# Fewer than the check patients, so that they always try the groups.
_MOST_UNGROUPED_ROWS = 8
# Less work than this does not repay starting a thread.
_SECONDS_FOR_A_THREAD = 0.002

# Where a call's risks go among all the rows, and the graph's inputs.
_Call = tuple[slice | np.ndarray, tuple[np.ndarray, ...]]


class EngineError(AcsriskError):
    """The weights gave no usable answer. The message never quotes an input."""

    def __init__(self, message: str, fatal: bool = False) -> None:
        super().__init__(message)
        self.fatal = fatal  # The process's CUDA context cannot be trusted again.


class Graph(Protocol):
    engine: str
    input_count: int
    output_count: int

    def __call__(self, *inputs: np.ndarray) -> np.ndarray: ...

    def record(self, example: np.ndarray) -> Recording: ...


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
        self.file, self.device, self._manifest = file, device, manifest
        self._outcomes, self._replayer = len(manifest.spec.outcomes), None
        self._chunk_rows = _chunk_rows(manifest, device) if chunked else _MAX_CHUNK_ROWS
        self._ungrouped_rows = min(max(self._chunk_rows * _GROUPING_COST, 1), _MOST_UNGROUPED_ROWS)
        # These matrices are too small to share out, so each thread takes whole chunks.
        self._by_chunk = chunked and device == "cpu" and file != TORCHSCRIPT_FILE
        # Asked as the work goes on. The service's depends on how many of its workers are busy.
        self.threads_now: Callable[[], int] = lambda: threads
        self.row_seconds = 0.0  # A rough figure, for scheduling.
        precision = manifest.spec.precision
        self.tolerance = precision.limit if precision and file == REDUCED_FILE else RISK_TOLERANCE
        try:
            graph = _graph_type(file)(content, device, 1 if self._by_chunk else threads)
            self.name, self._graph = graph.engine, _owned(graph) if device == "cuda" else graph
            self.gives_contexts = graph.output_count > 1
            if self.gives_contexts:
                both = graph.side_by_side
                self._with_contexts = _owned(both) if device == "cuda" else both
            self._shared = list(manifest.shared_pass_features) if graph.input_count > 1 else []
            if device == "cuda":
                self._reserve_memory()
            self.check(1, len(manifest.check_patients))
            # A GPU's time is spent on another thread, or on none.
            clock = time.perf_counter if device == "cuda" else time.thread_time
            start = clock()
            self.check(len(manifest.check_patients))
            self.row_seconds = (clock() - start) / len(manifest.check_patients)
        except DeviceError, BundleError:
            raise
        except Exception as error:  # Runtimes share no base class. These inputs are invented.
            kind = PassingFault if device == "cuda" and is_out_of_memory(error) else BundleError
            raise kind(f"{file} does not run: {cuda_cause(error)}") from error

    def _reserve_memory(self) -> None:
        """Smaller calls reuse the largest one's blocks. In rising order, each would add its own."""
        patients = self._manifest.check_patients.astype(np.float32)
        chunk = np.resize(patients, (self._chunk_rows, patients.shape[1]))
        if self._shared:
            groups = np.arange(_MAX_CHUNK_ROWS, dtype=np.int64) % len(chunk)
            self._graph(chunk[groups], chunk, groups)
        else:
            self._graph(chunk)

    def check(self, *sizes: int, first: int = 0) -> None:
        manifest = self._manifest
        for size in sizes:
            chosen = (first + np.arange(size)) % len(manifest.check_patients)
            risks = self._run(manifest.check_patients[chosen].astype(np.float32))
            if (gap := np.abs(risks - manifest.check_risks[chosen]).max()) > self.tolerance:
                raise BundleError(f"{self.file} misses its check patients' risks by {gap:.2g}.")

    def replay_small_batches(self, file: str, content: bytes) -> None:
        """From now on, by recordings of this graph of one input. Unchanged if that fails."""
        graph = _graph_type(file)(content, self.device, 1, for_recording=True)
        self._replayer = Replayer(graph.record, self._manifest.check_patients.astype(np.float32))
        try:
            # Other patients than were recorded: a recording could ignore its input, or lag by one.
            for first in (1, 2):
                self.check(*BUCKETS, first=first)
        except Exception:
            self._replayer = None
            raise

    def risks(self, rows: np.ndarray) -> np.ndarray:
        """[rows, outcomes] for encoded rows, which have gaps only if the graph takes them."""
        return self._guarded(rows, with_contexts=False)

    def risks_and_contexts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The second is what the transformer hands to the head, if the graph `gives_contexts`."""
        found = self._guarded(rows, with_contexts=True)
        return found[:, : self._outcomes], found[:, self._outcomes :]

    def _guarded(self, rows: np.ndarray, with_contexts: bool) -> np.ndarray:
        try:
            return self._run(np.ascontiguousarray(rows, dtype=np.float32), with_contexts)
        except EngineError:
            raise
        except Exception as error:
            fatal = self.device == "cuda" and not is_out_of_memory(error)
            raise EngineError(f"{self.name} failed ({type(error).__name__}).", fatal) from None

    def _run(self, rows: np.ndarray, with_contexts: bool = False) -> np.ndarray:
        graph, width = self._graph, self._outcomes
        if with_contexts:
            graph, width = self._with_contexts, width + self._manifest.spec.network.head_width
        answers = np.empty((len(rows), width))

        def run(call: _Call) -> None:
            places, inputs = call
            found, expected = graph(*inputs), (len(inputs[0]), width)
            if found.shape != expected:
                raise EngineError(
                    f"The weights gave an output of shape {found.shape}, not {expected}."
                )
            answers[places] = found

        if not len(rows):
            return answers
        if self._replayer and len(rows) <= BUCKETS[-1] and not with_contexts:
            answers[:] = self._replayer(rows)
        else:
            calls = list(self._calls_sharing_passes(rows) if self._shared else self._calls(rows))
            if len(calls) == 1:
                run(calls[0])
            else:
                share_out(run, calls, self._threads_for(len(rows)), self.threads_now)
        risks = answers[:, : self._outcomes]
        if not (risks.min() >= 0 and risks.max() <= 1):
            raise EngineError("The weights gave a risk that is not a probability.")
        return answers

    def _threads_for(self, passes: int) -> int:
        wanted = int(passes * self.row_seconds / _SECONDS_FOR_A_THREAD)
        return min(wanted, self.threads_now()) if self._by_chunk and wanted > 1 else 1

    def _chunk_size(self, passes: int) -> int:
        """Even chunks that fit the cache.

        A row's rounding depends on its chunk, so timings and free threads must not change this.
        """
        chunks = math.ceil(passes / self._chunk_rows)
        return math.ceil(passes / chunks)

    def _calls(self, rows: np.ndarray) -> Iterator[_Call]:
        size = self._chunk_size(len(rows))
        for start in range(0, len(rows), size):
            yield slice(start, start + size), (rows[start : start + size],)

    def _calls_sharing_passes(self, rows: np.ndarray) -> Iterator[_Call]:
        """Rows that look the same to the transformer go through it once."""
        if len(rows) <= self._ungrouped_rows:
            yield slice(len(rows)), (rows, rows, np.arange(len(rows), dtype=np.int64))
            return
        seen = np.ascontiguousarray(rows[:, self._shared])
        keys = seen.view(f"V{seen.itemsize * len(self._shared)}").ravel()
        order = np.argsort(keys, kind="stable")
        is_first = np.append(True, keys[order[1:]] != keys[order[:-1]])
        first, groups = order[is_first], is_first.cumsum(dtype=np.int64) - 1
        start, size = 0, self._chunk_size(len(first))
        while start < len(rows):
            lowest = groups[start]
            end = min(int(groups.searchsorted(lowest + size)), start + _MAX_CHUNK_ROWS)
            distinct, members = rows[first[lowest : groups[end - 1] + 1]], order[start:end]
            yield members, (rows[members], distinct, groups[start:end] - lowest)
            start = end


def _owned(graph: Callable[..., np.ndarray]) -> Any:
    held = [graph]

    def call(*inputs: np.ndarray) -> np.ndarray:
        return on_device_thread(held[0], *inputs)

    release_on_device_thread(call, held)
    return call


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
    return int(np.clip(CHUNK_BYTES[device] / (4 * floats), 4, _MAX_CHUNK_ROWS))
