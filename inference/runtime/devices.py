"""What this machine offers. GPUs are asked through NVML, which is safe before a fork."""

import ctypes
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pynvml

from ...schemas.errors import AcsriskError

Device = Literal["auto", "cpu", "cuda"]


class DeviceError(AcsriskError):
    """The device that was asked for is not really in use."""


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs this process may use: a container's quota, not the host's count."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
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
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        return GpuMemory(int(memory.used), int(memory.total))
    except pynvml.NVMLError:
        return None
    finally:
        pynvml.nvmlShutdown()


@dataclass(frozen=True)
class Runtime:
    device: Device = "auto"
    threads: int = field(default_factory=cpu_quota)
