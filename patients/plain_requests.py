"""Reading a prediction's request in one pass, where nothing in it needs interpreting or is wrong.

Any other request is left to the encoder, which alone converts units and words errors.
"""

import math
import struct
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import astuple

from ..schemas.features import Feature
from ..schemas.requests import MAX_ID_LENGTH
from ..schemas.text import count_of
from .encoder import Patient
from .named_values import plain_labels

# Told from null, to count the members. No JSON number decodes to it.
_ABSENT = math.inf
_STRICT: dict[str, Any] = {"forbid_unknown_fields": True, "gc": False}
_OBJECTS_A_PATIENT = 3
_MOST_CATEGORY_TYPES = 256
_Id: Any = Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)]
_NumericId: Any = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_NOT_PLAIN = (msgspec.MsgspecError, UnicodeError)


class _Empty(msgspec.Struct, forbid_unknown_fields=True): ...


# As Jackson writes the members that were never set.
_NO_UNITS = ("units", _Empty | UnsetType | None, UNSET)
_NO_HISTORY = ("history", tuple[()] | UnsetType | None, UNSET)
_NO_DATE = ("date", UnsetType | None, UNSET)


class _Category(float, Enum):
    """Decoded from its label. As a number it is its index, so NumPy takes it like any other."""

    def __new__(cls, index: int, label: str) -> _Category:
        member = float.__new__(cls, index)
        member._value_ = label
        return member


@lru_cache(_MOST_CATEGORY_TYPES)
def _category_type(indices_and_labels: tuple[tuple[int, str], ...]) -> Any:
    """Slow to make, and shared by features with the same answers and by a model's versions."""
    members = {f"c{number}": pair for number, pair in enumerate(indices_and_labels)}
    return _Category("Category", members)  # pyright: ignore


def _plain_type(feature: Feature) -> Any:
    if not feature.is_categorical:
        step = 1 if feature.integer else None
        valid = msgspec.Meta(ge=feature.minimum, le=feature.maximum, multiple_of=step)
        number: Any = Annotated[float, valid]
        return number | None
    labels = plain_labels(feature)
    texts = tuple((index, label) for label, index in labels.items() if isinstance(label, str))
    category = _category_type(texts)
    # As numbers, false and true are 0 and 1. That is their index only if no comes first.
    takes_booleans = labels.get(False) == 0 and labels.get(True) == 1
    return category | bool | None if takes_booleans else category | None


class PlainBatch(NamedTuple):
    ids: list[str | None]
    rows: np.ndarray  # Valid values, and NaN where not measured.


class PlainRequests:
    """For a model that derives no feature. Its methods give None for what is not plain."""

    def __init__(self, features: Sequence[Feature], most_patients: int) -> None:
        self._most_patients = most_patients
        self._pack = struct.Struct(f"{len(features)}d").pack
        members = [
            (f"f{index}", _plain_type(feature), _ABSENT) for index, feature in enumerate(features)
        ]
        names = {f"f{index}": feature.name for index, feature in enumerate(features)}
        values = msgspec.defstruct("Features", members, rename=names, **_STRICT)
        envelope = [("features", values), _NO_UNITS, _NO_HISTORY, _NO_DATE]
        self._single = msgspec.json.Decoder(msgspec.defstruct("Single", envelope, **_STRICT))
        identifier = ("id", _Id | _NumericId | UnsetType | None, UNSET)
        patient = msgspec.defstruct("Patient", [*envelope, identifier], **_STRICT)
        batch = msgspec.defstruct("Batch", [("patients", list[patient]), _NO_UNITS], **_STRICT)
        self._batch = msgspec.json.Decoder(batch)

    def patient(self, body: bytes | bytearray) -> Patient | None:
        try:
            request: Any = self._single.decode(body)
        except _NOT_PLAIN:
            return None
        row = _with_gaps(bytearray(self._packed(request.features)), [request], body)
        return None if row is None else Patient(row)

    def batch(self, body: bytes | bytearray) -> PlainBatch | None:
        # An empty object would take the room of a whole patient.
        if count_of(b"{", body) > _OBJECTS_A_PATIENT * self._most_patients + 2:
            return None
        try:
            request: Any = self._batch.decode(body)
        except _NOT_PLAIN:
            return None
        patients = request.patients
        if not 0 < len(patients) <= self._most_patients:
            return None
        packed = bytearray().join([self._packed(patient.features) for patient in patients])
        values = _with_gaps(packed, [request, *patients], body)
        if values is None:
            return None
        sent_ids = (patient.id for patient in patients)
        ids = [None if own is UNSET or own is None else str(own) for own in sent_ids]
        return PlainBatch(ids, values.reshape(len(patients), -1))

    def _packed(self, features: msgspec.Struct) -> bytes:
        values = astuple(features)
        try:
            return self._pack(*values)
        except struct.error:  # At a null. NumPy takes that for NaN, in three times as long.
            return np.fromiter(values, float, len(values)).tobytes()


def _with_gaps(
    packed: bytearray, envelopes: list[msgspec.Struct], body: bytes | bytearray
) -> np.ndarray | None:
    """The values, with NaN for the absent ones; or None if the body may repeat a key."""
    values = np.frombuffer(packed)
    is_absent = values == _ABSENT
    members = list(chain.from_iterable(map(astuple, envelopes)))
    stated = len(members) - members.count(UNSET) + len(values) - np.count_nonzero(is_absent)
    # Of a repeated key only the last is kept, which leaves a colon over.
    if stated != count_of(b":", body):
        return None
    values[is_absent] = math.nan
    return values
