"""Marshmallow schemas derived from dataclasses, so each stored field is declared once.

Keys are camelCase in JSON; snake_case, as specs write them, is read too. A dataclass may define
`expand(raw)` to rewrite shorthand, and raise ValueError from `__post_init__`.
"""

import dataclasses
import math
import re
from collections.abc import Mapping
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

import numpy as np
from marshmallow import Schema, ValidationError, fields, post_dump, post_load, pre_load, validate

Name = Annotated[
    str,
    validate.Regexp(
        r"[^\W_][\w.-]{0,63}\Z",
        error="Must be up to 64 letters, digits, '_', '.' or '-', starting with a letter or digit.",
    ),
]
Count = Annotated[int, validate.Range(min=0)]
PositiveCount = Annotated[int, validate.Range(min=1)]
Positive = Annotated[float, validate.Range(min=0, min_inclusive=False)]
Share = Annotated[float, validate.Range(min=0, max=1)]
# Encoded rows in which NaN, stored as null, means not measured.
RowsWithGaps = Annotated[np.ndarray, "gaps"]


def camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def snake(name: str) -> str:
    return re.sub(r"[A-Z]", lambda match: "_" + match[0].lower(), name)


class _Array(fields.Field[np.ndarray]):
    def _serialize(self, value: Any, attr: Any, obj: Any, **kwargs: Any) -> Any:
        return None if value is None else value.tolist()

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> np.ndarray:
        try:
            return np.asarray_chkfinite(value, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValidationError("Not an array of finite numbers.") from error


class _ArrayWithGaps(fields.Field[np.ndarray]):
    def _serialize(self, value: Any, attr: Any, obj: Any, **kwargs: Any) -> Any:
        return [[None if math.isnan(cell) else cell for cell in row] for row in value.tolist()]

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> np.ndarray:
        try:
            return np.asarray(value, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValidationError("Not an array of numbers and nulls.") from error


class _Sequence(fields.List):
    """Loads as a tuple; a lone value stands for a list of one."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Any:
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(super()._deserialize(values, attr, data, **kwargs))


_PLAIN_FIELDS = {
    str: fields.String,
    float: fields.Float,
    bool: fields.Boolean,
    Any: fields.Raw,
    np.ndarray: _Array,
}


def _field(hint: Any, **options: Any) -> fields.Field:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is RowsWithGaps:
        return _ArrayWithGaps(**options)
    if origin is Annotated:
        return _field(arguments[0], validate=arguments[1], **options)
    if origin is Union:
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return _field(inner, allow_none=True, **options)
    if origin is Literal:
        return fields.String(validate=validate.OneOf(arguments), **options)
    if origin is tuple:
        return _Sequence(_field(arguments[0]), **options)
    if origin is dict:
        return fields.Dict(fields.String(), _field(arguments[1]), **options)
    if dataclasses.is_dataclass(hint):
        return fields.Nested(_schema(hint), **options)
    if hint is int:
        return fields.Integer(strict=True, **options)
    return _PLAIN_FIELDS[hint](**options)


@cache
def _schema(record: Any) -> Schema:
    class RecordSchema(Schema):
        @pre_load
        def respell(self, raw: Any, **_: Any) -> Any:
            if not isinstance(raw, Mapping):
                return raw
            respelled = {camel(key): value for key, value in raw.items()}
            return getattr(record, "expand", dict)(respelled)

        @post_load
        def build(self, values: dict[str, Any], **_: Any) -> Any:
            try:
                return record(**values)
            except ValueError as error:
                raise ValidationError(str(error)) from error

        @post_dump
        def omit_unset(self, values: dict[str, Any], **_: Any) -> dict[str, Any]:
            return {key: value for key, value in values.items() if value is not None}

    declared = {
        member.name: _field(
            member.type,
            data_key=camel(member.name),
            required=member.default is member.default_factory is dataclasses.MISSING,
        )
        for member in dataclasses.fields(record)
    }
    return RecordSchema.from_dict(declared)()


def load_record[Record](record: type[Record], raw: Any) -> Record:
    """Raises marshmallow's ValidationError."""
    return cast(Record, _schema(record).load(raw))


def dump_record(value: Any) -> dict[str, Any]:
    return cast(dict[str, Any], _schema(type(value)).dump(value))
