"""An ONNX graph with its transformer's wide matrix products in fp16, bf16 or static int8."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..inference.runtime.onnx_runtime import OnnxGraph

# Narrower matrices gain nothing.
MIN_WIDTH = 64
_FLOAT_TYPES = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
# Without VNNI, x86 sums pairs of products in 16 bits, which weights of 8 would overflow.
_WEIGHT_STEPS, _INPUT_STEPS = 63, 255
_ORT_DOMAIN = "com.microsoft"


@dataclass(frozen=True)
class Product:
    node: NodeProto
    weight: np.ndarray  # [inputs, outputs]
    bias: np.ndarray

    @property
    def source(self) -> str:
        return self.node.input[0]


def wide_products(model: onnx.ModelProto) -> list[Product]:
    """Only those after attention: rounding a clinical value itself would put steps in curves."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    attended, found = set(), []
    for node in model.graph.node:
        if node.op_type in ("Softmax", "Attention") or not attended.isdisjoint(node.input):
            attended.update(node.output)
        if node.op_type not in ("Gemm", "MatMul") or node.input[0] not in attended:
            continue
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        weight, transposed = constants.get(node.input[1]), options.pop("transB", 0)
        bias = constants.get(node.input[2]) if len(node.input) > 2 else np.zeros(1, np.float32)
        if (
            options.items() <= {"alpha": 1, "beta": 1, "transA": 0}.items()
            and weight is not None
            and bias is not None
            and (weight.ndim, bias.ndim, weight.dtype) == (2, 1, np.float32)
            and min(weight.shape) >= MIN_WIDTH
        ):
            weight = weight.T if transposed else weight
            found.append(Product(node, weight, np.resize(bias, weight.shape[1])))
    return found


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


class _Rewrite:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self._constants = _copy(model), []
        self.replacements: dict[str, list[NodeProto]] = {}  # By the output of the node replaced.

    def constant(self, value: np.ndarray | np.generic) -> str:
        name = f"narrow/{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, order="C"), name))
        return name

    def result(self) -> bytes:
        graph = self.model.graph
        nodes = [new for old in graph.node for new in self.replacements.get(old.output[0], [old])]
        used = {name for node in nodes for name in node.input}
        has_subgraphs = any(option.HasField("g") for node in nodes for option in node.attribute)
        kept = [tensor for tensor in graph.initializer if has_subgraphs or tensor.name in used]
        graph.CopyFrom(
            helper.make_graph(nodes, graph.name, graph.input, graph.output, kept + self._constants)
        )
        return self.model.SerializeToString()


def in_half_precision(model: onnx.ModelProto, precision: str, emulated: bool) -> bytes:
    """`emulated` rounds at the same places but multiplies in fp32, so that a CPU can run it."""
    rewrite, narrow = _Rewrite(model), _FLOAT_TYPES[precision]
    dtype = helper.tensor_dtype_to_np_dtype(narrow)

    def steps(product: Product) -> Iterator[tuple[str, list[str], dict]]:
        weight = product.weight.astype(dtype)
        yield "Cast", [], {"to": narrow}
        if emulated:
            yield "Cast", [], {"to": TensorProto.FLOAT}
        yield "MatMul", [rewrite.constant(weight.astype(np.float32) if emulated else weight)], {}
        if emulated:
            yield "Cast", [], {"to": narrow}
        yield "Cast", [], {"to": TensorProto.FLOAT}
        yield "Add", [rewrite.constant(product.bias)], {}

    for product in wide_products(model):
        rewrite.replacements[product.node.output[0]] = _chain(product, list(steps(product)))
    return rewrite.result()


def _chain(product: Product, steps: list[tuple[str, list[str], dict]]) -> list[NodeProto]:
    """Nodes from the product's input to its output, each with the last one's result first."""
    output = product.node.output[0]
    names = [product.source, *(f"{output}/step{n}" for n in range(len(steps) - 1)), output]
    return [
        helper.make_node(kind, [names[n], *others], [names[n + 1]], **options)
        for n, (kind, others, options) in enumerate(steps)
    ]


def in_int8(model: onnx.ModelProto, invented: np.ndarray) -> bytes:
    """Ranges are fixed here. Taken from each batch, they would tie a risk to its neighbours."""
    rewrite, products = _Rewrite(model), wide_products(model)
    for product, (low, high) in zip(products, _ranges(model, products, invented), strict=True):
        step = (max(high, 0) - min(low, 0)) / _INPUT_STEPS or 1
        scale = rewrite.constant(np.float32(step))
        zero = rewrite.constant(np.uint8(round(-min(low, 0) / step)))
        weight_steps = np.abs(product.weight).max(axis=0).clip(1e-12) / _WEIGHT_STEPS
        weight = rewrite.constant((product.weight / weight_steps).round().astype(np.int8))
        weight_scale, bias = rewrite.constant(weight_steps), rewrite.constant(product.bias)
        operands = [weight, scale, weight_scale, zero, "", bias]
        rewrite.replacements[product.node.output[0]] = _chain(
            product,
            [
                ("QuantizeLinear", [scale, zero], {}),
                ("MatMulIntegerToFloat", operands, {"domain": _ORT_DOMAIN}),
            ],
        )
    rewrite.model.opset_import.add(domain=_ORT_DOMAIN, version=1)
    return rewrite.result()


def _ranges(model: onnx.ModelProto, products: list[Product], rows: np.ndarray) -> list[list[float]]:
    """The lowest and highest value that enters each product, for these rows."""
    probe, ends = _copy(model), []
    probe.graph.initializer.append(numpy_helper.from_array(np.array([-1]), "range/flat"))
    for number, product in enumerate(products):
        flat = f"range/{number}"
        probe.graph.node.append(helper.make_node("Reshape", [product.source, "range/flat"], [flat]))
        for kind in ("ReduceMin", "ReduceMax"):
            ends.append(f"{flat}/{kind}")
            probe.graph.node.append(helper.make_node(kind, [flat], ends[-1:]))
    probe.graph.node.append(helper.make_node("Concat", ends, ["range/all"], axis=0))
    probe.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("range/all", TensorProto.FLOAT, [len(ends)])
    )
    graph, found = OnnxGraph(probe.SerializeToString(), "cpu", 1), []
    for chunk in np.array_split(rows.astype(np.float32), len(rows) // 16 + 1):
        inputs = (chunk, chunk, np.arange(len(chunk)))[: graph.input_count]
        found.append(graph(*inputs).reshape(-1, 2))
    lowest, highest = np.stack(found).T
    return np.column_stack([lowest.min(axis=1), highest.max(axis=1)]).tolist()
