"""Foreign ONNX or torch weights, joined to their adapters."""

import copy
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from ..inference.runtime import torchscript
from ..inference.runtime.onnx_runtime import OnnxGraph
from ..models.training import run
from ..schemas.errors import AcsriskError
from ..schemas.manifest import ONNX_FILE, TORCHSCRIPT_FILE
from .adapters import Inputs, Outputs
from .graphs import Risks
from .onnx_parts import followed_by, joined, link, part

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


class Foreign(Protocol):
    def function(self, outputs: Outputs | None) -> Risks:
        """Rows through the weights, and through `outputs` if given."""
        ...

    def files(self, outputs: Outputs) -> dict[str, bytes]: ...


def open_foreign(weights: Path | nn.Module, inputs: Inputs, example: np.ndarray) -> Foreign:
    """`example` is a few invented rows: a tracer may keep what it is shown."""
    rows = torch.as_tensor(example, dtype=torch.float32)
    if isinstance(weights, nn.Module):
        return _Torch(copy.deepcopy(weights).cpu().eval(), inputs, rows)
    try:
        if weights.suffix.casefold() == ".onnx":
            return _Onnx(onnx.load(weights), inputs, rows)
        return _Torch(torchscript.load(weights.read_bytes()), inputs, rows)
    except (OSError, AcsriskError):
        raise
    except Exception as error:  # Each parser has errors of its own.
        raise AcsriskError(
            f"{weights} is not an ONNX (.onnx) or TorchScript file. For a state_dict or a pickled "
            "model, load it in Python and pass the module to acsrisk.pack."
        ) from error


class _Chain(nn.Module):
    def __init__(self, inputs: Inputs, network: nn.Module, outputs: Outputs | None) -> None:
        super().__init__()
        self.inputs, self.network, self.outputs = inputs, network, outputs

    def forward(self, features: Tensor) -> Tensor:
        raw = self.network(*self.inputs(features))
        raw = raw[0] if isinstance(raw, tuple | list) else raw
        return raw if self.outputs is None else self.outputs(raw, features)


class _Torch:
    def __init__(self, network: nn.Module, inputs: Inputs, example: Tensor) -> None:
        self._network, self._inputs, self._example = network, inputs, example

    def function(self, outputs: Outputs | None) -> Risks:
        chain = _Chain(self._inputs, self._network, outputs).eval()
        return lambda rows: run(chain, rows)

    def files(self, outputs: Outputs) -> dict[str, bytes]:
        chain = _Chain(self._inputs, self._network, outputs)
        return {TORCHSCRIPT_FILE: torchscript.to_torchscript(chain, self._example)}


def torchscript_to_onnx(content: bytes, example: np.ndarray) -> bytes:
    rows = torch.as_tensor(example, dtype=torch.float32)
    return torchscript.to_onnx(torchscript.load(content), {"features": rows})


class _Onnx:
    def __init__(self, model: onnx.ModelProto, inputs: Inputs, example: Tensor) -> None:
        self._model = onnx.compose.add_prefix(model, "foreign/")
        self._inputs, self._example = inputs, example
        graph = self._model.graph
        constants = {tensor.name for tensor in graph.initializer}
        self._taken = [value for value in graph.input if value.name not in constants]
        if len(self._taken) != len(inputs.builders):
            raise AcsriskError(
                f"The weights take {len(self._taken)} inputs, and the spec describes "
                f"{len(inputs.builders)}. List them under [[weights.inputs]]."
            )
        scores = [value for value in graph.output if value.type.tensor_type.elem_type in _FLOATS]
        if not scores:
            raise AcsriskError("The weights have no floating-point tensor among their outputs.")
        self._scores = scores[0].name

    def function(self, outputs: Outputs | None) -> Risks:
        graph = OnnxGraph(self._joined(outputs), "cpu", torch.get_num_threads())
        return lambda rows: np.concatenate(
            [
                np.atleast_1d(graph(rows[start : start + 256].astype(np.float32)))
                for start in range(0, len(rows), 256)
            ]
        ).astype(float)

    def files(self, outputs: Outputs) -> dict[str, bytes]:
        return {ONNX_FILE: self._joined(outputs)}

    def _joined(self, outputs: Outputs | None) -> bytes:
        names = [f"input{index}" for index in range(len(self._taken))]
        features = {"features": self._example}
        steps = [
            link("features", "in/features"),
            part(torchscript.to_onnx(self._inputs, features, names), "in/"),
        ]
        for name, taken in zip(names, self._taken, strict=True):
            steps.append(link(f"in/{name}", taken.name, taken.type.tensor_type.elem_type))
        shape = None if outputs is None else ["batch", 1 if outputs.two_classes else outputs.width]
        model = joined(
            [*steps, self._model, link(self._scores, "risk")],
            [
                helper.make_tensor_value_info(
                    "features", TensorProto.FLOAT, ["batch", self._example.shape[1]]
                )
            ],
            helper.make_tensor_value_info("risk", TensorProto.FLOAT, shape),
        )
        if outputs:
            raw = {"raw": torch.zeros(len(self._example), outputs.width)}
            model = followed_by(model, torchscript.to_onnx(outputs, raw | features))
        return model.SerializeToString()
