"""The Open Inference Protocol's tensors, as JSON or in its binary extension."""

import math
from typing import Any

import numpy as np
import orjson
from marshmallow import EXCLUDE, Schema, fields, validate

from ...schemas.errors import Refusal, quote
from ...schemas.requests import MAX_ID_LENGTH, Envelope, Id, ShortList, Values
from ..server.context import Reply, json_reply, sized_reply

INPUT, OUTPUTS = "features", {"risk": "FP32", "imputed": "BOOL"}
JSON_LENGTH = "Inference-Header-Content-Length"
_INPUT_TYPES = {"FP32": "<f4", "FP64": "<f8", "INT32": "<i4", "INT64": "<i8"}
_OUTPUT_TYPES = {"FP32": "<f4", "BOOL": "?"}


class _Tolerant(Envelope):
    """Stock clients add members of their own."""

    class Meta(Schema.Meta):
        unknown = EXCLUDE


class _InputParameters(_Tolerant):
    binary_data_size = fields.Integer(strict=True)


class _Input(_Tolerant):
    name = fields.String(required=True, validate=validate.OneOf([INPUT]))
    shape = ShortList(fields.Integer(strict=True), required=True)
    datatype = fields.String(required=True, validate=validate.OneOf(_INPUT_TYPES))
    parameters = fields.Nested(_InputParameters)
    data = Values()


class _OutputParameters(Envelope):
    """Classification or shared memory, if ignored, would be misread as having happened."""

    binary_data = fields.Boolean()


class _Output(_Tolerant):
    name = fields.String(required=True, validate=validate.OneOf(OUTPUTS))
    parameters = fields.Nested(_OutputParameters)


class _RequestParameters(_Tolerant):
    binary_data_output = fields.Boolean()


class _InferRequest(_Tolerant):
    id = Id(validate=validate.Length(max=MAX_ID_LENGTH))
    parameters = fields.Nested(_RequestParameters)
    inputs = ShortList(fields.Nested(_Input), required=True, validate=validate.Length(equal=1))
    outputs = ShortList(fields.Nested(_Output), validate=validate.Length(max=len(OUTPUTS)))


INFER_REQUEST = _InferRequest()


def _refusal(member: str, message: str) -> Refusal:
    return Refusal.of(f"inputs[0].{member}", "INVALID", message)


def row_count(tensor: dict[str, Any], features: int) -> int:
    shape = tensor["shape"]
    if len(shape) != 2 or shape[0] < 1 or shape[1] != features:
        raise _refusal("shape", f"Must be [patients, {features}], in the order of the card.")
    return shape[0]


def read_rows(tensor: dict[str, Any], raw: bytes | bytearray) -> np.ndarray:
    """The input in its own type if it is binary; `raw` is what follows the JSON."""
    shape, kind = tensor["shape"], np.dtype(_INPUT_TYPES[tensor["datatype"]])
    stated = tensor.get("parameters", {}).get("binary_data_size")
    if ("data" in tensor) == (stated is not None or bool(raw)):
        raise _refusal("data", "Send the tensor once: as data, or as bytes after the JSON.")
    if "data" in tensor:
        return _from_json(tensor["data"], *shape)
    needed = math.prod(shape) * kind.itemsize
    if not stated == len(raw) == needed:
        message = f"The shape and datatype need {needed} bytes; {len(raw)} follow the JSON."
        raise _refusal("parameters.binary_data_size", message)
    return np.frombuffer(raw, kind).reshape(shape)


def _from_json(data: list, rows: int, features: int) -> np.ndarray:
    if len(data) == rows and all(type(row) is list and len(row) == features for row in data):
        data = [value for row in data for value in row]
    if len(data) != rows * features:
        raise _refusal("data", f"Must hold {rows} rows of {features} values, flat or nested.")
    for position, value in enumerate(data):
        if not (
            type(value) is float or value is None or (type(value) is int and abs(value) < 1e99)
        ):
            row, column = divmod(position, features)
            message = f"Row {row}, column {column}: {quote(value)} is not a usable number or null."
            raise _refusal("data", message)
    return np.array(data, float).reshape(rows, features)


def tensor_reply(
    request: dict[str, Any], answer: dict[str, Any], tensors: dict[str, np.ndarray]
) -> Reply:
    """`answer`, with the outputs that the request asks for, each in the form it asks for."""
    binary = request.get("parameters", {}).get("binary_data_output", False)
    outputs, raw = [], []
    everything: list[dict[str, Any]] = [{"name": name} for name in OUTPUTS]
    for wanted in request.get("outputs") or everything:
        name = wanted["name"]
        tensor = tensors[name].astype(_OUTPUT_TYPES[OUTPUTS[name]])
        output = {"name": name, "datatype": OUTPUTS[name], "shape": tensor.shape}
        if wanted.get("parameters", {}).get("binary_data", binary):
            raw.append(tensor.tobytes())
            outputs.append(output | {"parameters": {"binary_data_size": tensor.nbytes}})
        else:
            outputs.append(output | {"data": tensor.ravel().tolist()})
    if not raw:
        return json_reply(answer | {"outputs": outputs})
    head = orjson.dumps(answer | {"outputs": outputs})
    reply = sized_reply(b"".join([head, *raw]), 200, "application/octet-stream")
    reply.headers.append((JSON_LENGTH, str(len(head))))
    return reply
