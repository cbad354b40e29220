"""Checking patients who arrive already encoded, as a tensor."""

import numpy as np

from ..schemas.errors import MAX_FIELD_ERRORS, BadValue, FieldIssue, Refusal, issue
from ..schemas.features import Feature, invalid_numbers
from .encoder import Encoder


def valid_ranges(features: tuple[Feature, ...]) -> np.ndarray:
    """[2, features]: the lowest and highest encoded values."""
    ends = [
        (0, len(f.categories) - 1) if f.categories else (f.minimum, f.maximum) for f in features
    ]
    return np.array(ends, float).T


def checked_rows(encoder: Encoder, sent: np.ndarray) -> np.ndarray:
    """The rows in double precision, NaN where not measured; or a refusal that names bad rows."""
    features, rows = encoder.features, sent.astype(float)
    low, high = valid_ranges(features)
    # In single precision 0.7 is a little less, but is not outside a range that starts there.
    for bound in (low, high, *encoder.training_range):
        with np.errstate(over="ignore"):
            rows = np.where(rows == bound.astype(np.float32), bound, rows)
    whole = encoder.is_categorical | [feature.integer for feature in features]
    invalid = invalid_numbers(rows, low, high, whole)
    errors = [
        issue(f"Row {row}, {features[index].name}", *_fault(features[index], rows.item(row, index)))
        for row, index in np.argwhere(invalid)[:MAX_FIELD_ERRORS].tolist()
    ]
    if not errors:
        refused = sorted(encoder.refusals(rows).items())
        errors = [issue(f"Row {row}", own[0]["code"], in_words(own)) for row, own in refused]
    if errors:
        raise Refusal(errors)
    return rows


def in_words(errors: list[FieldIssue]) -> str:
    """A row's errors, where there is room for one text only."""
    return " ".join(f"{e['field'].removeprefix('features.')}: {e['message']}" for e in errors)


def _fault(feature: Feature, value: float) -> tuple[str, str]:
    if feature.is_categorical:
        message = f"{value:g} is not a category's index, 0 to {len(feature.categories) - 1}."
        return "UNKNOWN_CATEGORY", message
    try:
        feature.encode(value)
    except BadValue as bad:
        return bad.code, bad.message
    raise AssertionError("The two checks of a number disagree.")
