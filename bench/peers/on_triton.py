"""Triton's Python backend. Dynamic batching hands it the requests that were waiting."""

import numpy as np
import triton_python_backend_utils as triton
from stock import Stock


class TritonPythonModel:
    def initialize(self, arguments: dict) -> None:
        self._stock = Stock()

    def execute(self, requests: list) -> list:
        inputs = [triton.get_input_tensor_by_name(r, "features").as_numpy() for r in requests]
        if requests[0].request_id() == "screen":
            outputs = list(map(self._stock.screen, inputs))
        else:
            risks = self._stock.risks(np.concatenate(inputs))
            outputs = np.split(risks, np.cumsum(list(map(len, inputs)))[:-1])
        return [triton.InferenceResponse([triton.Tensor("risk", output)]) for output in outputs]
