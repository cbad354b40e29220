"""What this machine offers. GPUs are asked through NVML, which is safe before a fork."""

import ctypes
import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pynvml

from ...schemas.errors import AcsriskError, gist, shorten

Device = Literal["auto", "cpu", "cuda"]
_OUT_OF_MEMORY = re.compile("out of memory|Failed to allocate|ALLOC_FAILED|Available memory of")
_CUDA_FAILURE = re.compile(r"(CUDA|CUDNN|CUBLAS|CURAND) (failure|error)[^;\n]*")


class DeviceError(AcsriskError):
    """The device that was asked for is not really in use."""


def is_out_of_memory(error: Exception) -> bool:
    """The one failure that leaves CUDA usable. An "illegal memory access" is not it."""
    return _OUT_OF_MEMORY.search(str(error)) is not None


def cuda_cause(error: Exception) -> str:
    """ONNX Runtime puts it in the middle of long lines of source paths."""
    found = _CUDA_FAILURE.search(str(error))
    return shorten(found[0].strip(), 300) if found else gist(error)


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs this process may use: a container's quota, not the host's count."""
    cpus = os.process_cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
        except OSError:
            continue
        if quota not in ("max", "-1"):
            return max(1, min(cpus, math.floor(int(quota) / int(period))))
    return cpus


def return_freed_memory() -> None:
    """Loading goes through several copies of the weights, whose pages glibc would keep."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@dataclass(frozen=True)
class GpuMemory:
    used: int
    total: int


def _first_slice(gpu: object) -> object | None:
    """Of a GPU that MIG has partitioned. A container may not ask about the whole."""
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
            with suppress(pynvml.NVMLError):
                return pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
    return None


def gpu_memory() -> GpuMemory | None:
    """Of the GPU that CUDA calls device 0; None where there is none."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    try:
        if visible.isdigit():
            handle = pynvml.nvmlDeviceGetHandleByIndex(int(visible))
        else:
            handle = pynvml.nvmlDeviceGetHandleByUUID(visible)
        memory = pynvml.nvmlDeviceGetMemoryInfo(_first_slice(handle) or handle)
        return GpuMemory(int(memory.used), int(memory.total))
    except pynvml.NVMLError:
        return None
    finally:
        pynvml.nvmlShutdown()


@dataclass(frozen=True)
class Runtime:
    device: Device = "auto"
    threads: int = field(default_factory=cpu_quota)
