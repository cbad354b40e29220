"""Runs in a process of its own, without torch: ONNX Runtime's CUDA provider on a stand-in GPU.

Usage: python standin_trials.py STANDIN_FOLDER SWITCH=VALUE...  Prints its findings as JSON.
"""

import json
import logging
import sys

import numpy as np

sys.path.insert(0, sys.argv[1])
from standin import Standin

cuda = Standin()
switches = {name: int(value) for name, value in (pair.split("=") for pair in sys.argv[2:])}
later_error = switches.pop("later_error", 0)
for name, value in switches.items():
    setattr(cuda, name, value)

import onnxruntime  # noqa: E402

import acsrisk  # noqa: E402
from acsrisk.inference.runtime import engine, onnx_runtime, selection  # noqa: E402
from acsrisk.inference.runtime.devices import GpuMemory  # noqa: E402

# The stand-in computes nothing, so every answer is 0.
engine.RISK_TOLERANCE, onnx_runtime._PROBE_TOLERANCE = 1, np.inf
onnxruntime.preload_dlls = lambda: print("Loaded some libraries.")
selection.gpu_memory = lambda: GpuMemory(0, 80 << 30)
selection.find_spec = lambda _: None
logging.basicConfig()
found = {}
try:
    models = [acsrisk.load(acsrisk.DEMO_MODELS / name) for name in ("chd-horizon", "acs-mace")]
    found["device"] = models[0].device
    if models[0].device == "cpu":
        acsrisk.load(acsrisk.DEMO_MODELS / "stemi-30d", "cuda")
    found["growth"] = []
    for model in models:
        rows = model.predictor.encoder.imputer.synthesise(6000, np.random.default_rng(0))
        before = cuda.live
        for count in range(260, 6000, 40):
            model.predictor.risks(rows[:count])
        found["growth"].append(cuda.live - before)
    found["peak"] = cuda.peak
    cuda.run_error = later_error
    model.predictor.risks(rows[:300])
except acsrisk.AcsriskError as error:
    found |= {"error": str(error), "fatal": getattr(error, "fatal", None)}
print(json.dumps(found))
