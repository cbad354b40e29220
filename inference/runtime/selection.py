"""Choosing the device, and which of a bundle's graphs runs there."""

import logging
import threading
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...schemas.errors import gist
from ...schemas.manifest import (
    FUSED_FILE,
    HEAD_FILE,
    ONNX_FILE,
    REDUCED_FILE,
    SHARED_PASS_FILE,
    TORCHSCRIPT_FILE,
    BundleError,
    Manifest,
    PassingFault,
)
from .devices import DeviceError, Runtime, gpu_memory
from .engine import GPU_BYTES_A_MODEL, Engine

if TYPE_CHECKING:
    from .split_network import SplitNetwork

logger = logging.getLogger("acsrisk")

# Loading allocates GPU memory, which would spoil a recording that another load is making.
_one_cuda_load = threading.Lock()


def open_engine(manifest: Manifest, weights: Mapping[str, bytes], runtime: Runtime) -> Engine:
    memory = None if runtime.device == "cpu" else gpu_memory()
    if memory:
        needed = 6 * max(map(len, weights.values())) + GPU_BYTES_A_MODEL
        if (free := memory.total - memory.used) < needed:
            raise PassingFault(
                f"It needs about {needed >> 20} MiB on the GPU; {free >> 20} MiB are free."
            )
    if memory or runtime.device == "cuda":
        try:
            with _one_cuda_load:
                return _on_cuda(manifest, weights)
        except DeviceError as error:
            if runtime.device == "cuda":
                raise
            logger.warning("There is a GPU, but this model runs on the CPU. %s", error)
    main = ONNX_FILE if ONNX_FILE in weights else TORCHSCRIPT_FILE
    faster = _faster_files(manifest, weights, "cpu") if main == ONNX_FILE else []
    if faster:
        Engine(manifest, main, weights[main], "cpu", runtime.threads)  # Only to check it.
    file = [*faster, main][0]
    return Engine(manifest, file, weights[file], "cpu", runtime.threads)


def open_split_network(
    manifest: Manifest, weights: Mapping[str, bytes], engine: Engine
) -> SplitNetwork | None:
    """The same on every device, so that attributions are."""
    files = [file for file in (SHARED_PASS_FILE, FUSED_FILE) if file in weights]
    if HEAD_FILE not in weights or not files:
        return None
    # Contexts at full precision would not add up to the reduced graph's risks.
    if engine.file == REDUCED_FILE and not engine.gives_contexts:
        return None
    from .split_network import SplitNetwork

    if not engine.gives_contexts:
        engine = _beside(engine, manifest, files[0], weights[files[0]])
    return SplitNetwork(manifest, engine, weights[HEAD_FILE])


def _beside(main: Engine, manifest: Manifest, file: str, content: bytes) -> Engine:
    """On the same device if it runs there, and otherwise on the CPU."""
    if main.device == "cuda" and main.file != TORCHSCRIPT_FILE:
        try:
            with _one_cuda_load:
                return Engine(manifest, file, content, "cuda", 1)
        except PassingFault:
            raise
        except BundleError as error:
            logger.warning("%s explains on the CPU. %s", manifest.spec.name, error)
    return Engine(manifest, file, content, "cpu", main.threads_now())


def _faster_files(manifest: Manifest, weights: Mapping[str, bytes], device: str) -> list[str]:
    """The fastest first."""
    precision = manifest.spec.precision
    files = [REDUCED_FILE] if precision and precision.device == device else []
    files += [SHARED_PASS_FILE, FUSED_FILE] if device == "cpu" else [SHARED_PASS_FILE]
    return [file for file in files if file in weights]


def _on_cuda(manifest: Manifest, weights: Mapping[str, bytes]) -> Engine:
    """Export has only a CPU to try the speed-ups on, so here each one that fails is left out."""
    engine = _main_on_cuda(manifest, weights)
    recorded = engine.file
    for file in _faster_files(manifest, weights, "cuda") if recorded == ONNX_FILE else ():
        try:
            engine = Engine(manifest, file, weights[file], "cuda", 1)
        except PassingFault:
            raise
        except BundleError as error:
            logger.warning("On this GPU, %s runs without %s. %s", manifest.spec.name, file, error)
        else:
            recorded = file if file == REDUCED_FILE else recorded
            break
    try:
        engine.replay_small_batches(recorded, weights[recorded])
    except Exception as error:  # Runtimes share no base class. These inputs are invented.
        logger.warning("%s runs without CUDA graphs. %s", manifest.spec.name, gist(error))
        try:
            engine.check(1, len(manifest.check_patients))
        except Exception as damage:
            raise BundleError(f"It no longer runs after that: {gist(damage)}") from error
    return engine


def _main_on_cuda(manifest: Manifest, weights: Mapping[str, bytes]) -> Engine:
    fault = None
    if ONNX_FILE in weights:
        from .onnx_runtime import cuda_fault

        if not (fault := cuda_fault()):
            return Engine(manifest, ONNX_FILE, weights[ONNX_FILE], "cuda", 1)
        if TORCHSCRIPT_FILE not in weights or not find_spec("torch"):
            raise DeviceError(fault)
        logger.warning("Trying TorchScript on the GPU. %s", fault)
    try:
        return Engine(manifest, TORCHSCRIPT_FILE, weights[TORCHSCRIPT_FILE], "cuda", 1)
    except DeviceError as error:
        raise DeviceError(f"{fault} {error}" if fault else str(error)) from error
