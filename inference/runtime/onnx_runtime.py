"""ONNX graphs on the CPU or CUDA. The only module that imports ONNX Runtime."""

import os
from functools import cache
from importlib import metadata

import numpy as np

from .cuda_graphs import Recording
from .devices import DeviceError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_FATAL_ONLY = 4


@cache
def _prepare_cuda() -> None:
    installed = {dist.name for dist in metadata.distributions()}
    if {"onnxruntime", "onnxruntime-gpu"} <= installed:
        raise DeviceError(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other. Run: "
            "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
        )
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise DeviceError("This ONNX Runtime was built without CUDA.")
    onnxruntime.preload_dlls()


class OnnxGraph:
    engine = "onnxruntime"

    def __init__(
        self, content: bytes, device: str, threads: int, for_recording: bool = False
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A plan is cached for every input shape, and batch sizes vary without end.
        options.enable_mem_pattern = False
        # Its error lines can quote an input.
        options.log_severity_level = _FATAL_ONLY
        providers: list = ["CPUExecutionProvider"]
        if device == "cuda":
            _prepare_cuda()
            cuda = {"use_tf32": 0, "arena_extend_strategy": "kSameAsRequested"}
            cuda["enable_cuda_graph"] = int(for_recording)
            providers.insert(0, ("CUDAExecutionProvider", cuda))
        self._session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=0)
        if device == "cuda" and "CUDAExecutionProvider" not in self._session.get_providers():
            raise DeviceError(
                "ONNX Runtime could not start CUDA. Check the driver, and install the cuda extra."
            )
        self._inputs = [graph_input.name for graph_input in self._session.get_inputs()]
        self.input_count, self._device = len(self._inputs), device

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))[0])

    def record(self, example: np.ndarray) -> Recording:
        """On a CPU this binds the same fixed buffers, and records nothing."""
        session, value = self._session, onnxruntime.OrtValue
        rows = value.ortvalue_from_numpy(example.copy(), self._device)
        binding, options = session.io_binding(), onnxruntime.RunOptions()
        binding.bind_ortvalue_input(self._inputs[0], rows)
        output = session.get_outputs()[0].name
        # One run outside any recording gives the output's shape.
        unrecorded = onnxruntime.RunOptions()
        unrecorded.add_run_config_entry("gpu_graph_id", "-1")
        binding.bind_output(output, self._device)
        session.run_with_iobinding(binding, unrecorded)
        risks = value.ortvalue_from_numpy(binding.copy_outputs_to_cpu()[0], self._device)
        binding.bind_ortvalue_output(output, risks)
        options.add_run_config_entry("gpu_graph_id", str(len(example)))

        def replay(batch: np.ndarray) -> np.ndarray:
            rows.update_inplace(batch)
            session.run_with_iobinding(binding, options)
            return risks.numpy().copy()

        for _ in range(3):  # It records once its memory has stopped growing.
            replay(example)
        return replay
