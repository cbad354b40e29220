"""What every peer runs: an ONNX graph on ready-made tensors, and shap for explanations."""

import json
import os

import numpy as np
import onnxruntime

SETTINGS = json.loads(os.environ["PEER_SETTINGS"])


class Stock:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        provider = f"{SETTINGS['device'].upper()}ExecutionProvider"
        if SETTINGS["device"] == "cuda":
            onnxruntime.preload_dlls()
        self._session = onnxruntime.InferenceSession(SETTINGS["graph"], options, [provider])
        assert provider in self._session.get_providers()

    def risks(self, rows: object) -> np.ndarray:
        rows, size = np.asarray(rows, np.float32), SETTINGS["piece"]
        if size and len(rows) > size:
            return np.vstack([self.risks(rows[n : n + size]) for n in range(0, len(rows), size)])
        return self._session.run(None, {"features": rows})[0]

    def screen(self, rows: object) -> np.ndarray:
        """For a patient, their scenarios and a last row that starts with shap's budget, or 0.

        Gives one row: the first outcome's risk in each of the others, then the attributions.
        """
        import shap  # Late, so that start-up and memory are measured without it.

        rows = np.asarray(rows, np.float32)
        explainer = shap.KernelExplainer(
            lambda some: self.risks(some)[:, 0], np.array([SETTINGS["reference"]], np.float32)
        )
        budget = int(rows[-1, 0]) or "auto"
        values = explainer.shap_values(rows[0], nsamples=budget, l1_reg=0, silent=True)
        return np.concatenate([self.risks(rows[:-1])[:, 0], values])[None].astype(np.float32)
