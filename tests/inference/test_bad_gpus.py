"""What ONNX Runtime's real CUDA provider does on a GPU that is unusable, fails or fills up."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import onnx
import pynvml
import pytest

from acsrisk.inference.runtime import onnx_runtime
from acsrisk.inference.runtime.devices import GpuMemory, gpu_memory
from acsrisk.inference.runtime.engine import GPU_BYTES_A_MODEL

PROBE = """
<ir_version: 8, opset_import: ["" : 18]>
probe (float[batch, 2] x) => (float[batch, 2] y) {
    product = MatMul(x, x)
    total = ReduceMax(product)
    y = Sub(product, total)
}
"""


@pytest.fixture
def trial(root):
    standin = root.parent / "shared" / "cuda-standin"
    if not (standin.is_dir() and shutil.which("gcc")):
        pytest.skip("needs the stand-in for CUDA, and gcc")

    def run(*switches):
        line = [sys.executable, root / "tests/helpers/standin_trials.py", standin, *switches]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        return json.loads(done.stdout), done.stderr  # So nothing else is on standard output.

    return run


@pytest.mark.parametrize(("switch", "cause"), [("start_error=35", "35"), ("run_error=209", "209")])
def test_an_unusable_gpu_is_named_and_auto_serves_from_the_cpu(trial, switch, cause):
    found, log = trial(switch)
    assert found["device"] == "cpu" and f"failure {cause}" in found["error"]
    assert "runs on the CPU" in log and f"failure {cause}" in log


def test_memory_stays_in_its_budget_and_an_illegal_access_is_fatal(trial):
    found, _ = trial("later_error=700")
    assert (
        found["device"] == "cuda" and found["peak"] < GPU_BYTES_A_MODEL and not any(found["growth"])
    )
    assert found["fatal"] is True


def test_the_probes_file_is_this_graph():
    assert onnx.load(onnx_runtime.PROBE_FILE) == onnx.parser.parse_model(PROBE)


def test_the_probe_passes_where_the_arithmetic_is_right(monkeypatch):
    on_cpu = onnx_runtime.OnnxGraph(onnx_runtime.PROBE_FILE.read_bytes(), "cpu", 1)
    for graph, is_sound in ((on_cpu, True), (lambda rows: 0 * rows, False)):
        monkeypatch.setattr(onnx_runtime, "OnnxGraph", lambda *_, graph=graph: graph)
        assert (onnx_runtime.cuda_fault.__wrapped__() is None) == is_sound


def test_a_slice_of_a_partitioned_gpu_is_found(monkeypatch):
    def memory_of(handle):
        if handle != "slice":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return SimpleNamespace(used=1, total=10)

    def slice_at(_, index):
        if index != 2:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return "slice"

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, function in {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetHandleByIndex": lambda _: "whole",
        "nvmlDeviceGetMaxMigDeviceCount": lambda _: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": slice_at,
        "nvmlDeviceGetMemoryInfo": memory_of,
    }.items():
        monkeypatch.setattr(pynvml, name, function)
    assert gpu_memory() == GpuMemory(1, 10)
