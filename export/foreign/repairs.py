"""Nodes that exporters write by default, and that ONNX Runtime will not load."""

import copy
import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..onnx_parts import link
from .adapters import widened


def repaired(model: onnx.ModelProto) -> onnx.ModelProto:
    typed = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*typed.input, *typed.value_info]}
    nodes = []
    for node in model.graph.node:
        taken = [types.get(name) for name in node.input]
        if node.op_type == "Imputer" and taken == [TensorProto.DOUBLE]:
            nodes += _imputer_of_doubles(node)
        elif node.op_type == "SequenceConstruct" and TensorProto.FLOAT in taken:
            nodes += _sequence_of_floats(node)
        else:
            nodes.append(node)
    mended = copy.deepcopy(model)
    del mended.graph.node[:]
    mended.graph.node.extend(nodes)
    return mended


def _imputer_of_doubles(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """skl2onnx writes one for a DataFrame's float64 columns. There is a kernel only for float32."""
    stated = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if not math.isnan(stated.get("replaced_value_float", 0)):
        return [node]
    # They were narrowed to float32, and a median should be as it was.
    values = np.array(list(map(widened, stated["imputed_value_floats"])))
    (source,), (target,) = node.input, node.output
    return [
        helper.make_node("Constant", [], [f"{target}/fill"], value=numpy_helper.from_array(values)),
        link(source, f"{target}/narrow"),
        helper.make_node("IsNaN", [f"{target}/narrow"], [f"{target}/gaps"]),
        helper.make_node("Where", [f"{target}/gaps", f"{target}/fill", source], [target]),
    ]


def _sequence_of_floats(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """torch stacks integers beside floats, as TabM does, but its exporter leaves out the casts."""
    names = [f"{node.output[0]}/{number}" for number in range(len(node.input))]
    casts = list(map(link, node.input, names, strict=True))
    return [*casts, helper.make_node(node.op_type, names, node.output)]
