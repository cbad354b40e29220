"""Checking patients who arrive already encoded, as a tensor."""

import numpy as np

from ..schemas.errors import MAX_FIELD_ERRORS, BadValue, FieldIssue, Refusal, issue
from ..schemas.features import Feature, invalid_numbers
from .encoder import Encoder


class RowChecker:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, features = encoder, encoder.features
        # A category is a whole number from 0.
        ends = [
            (0, len(f.categories) - 1) if f.categories else (f.minimum, f.maximum) for f in features
        ]
        self._low, self._high = np.array(ends, float).T.copy()
        self._whole = np.array([f.is_categorical or f.integer for f in features])
        # In single precision 0.7 is a little less, but is not outside a range that starts there.
        bounds = self._low, self._high, *encoder.training_range
        with np.errstate(over="ignore"):
            pairs = [(bound.astype(np.float32).astype(float), bound) for bound in bounds]
        self._inexact_bounds = [(narrow, own) for narrow, own in pairs if (narrow != own).any()]

    def checked(self, sent: np.ndarray) -> np.ndarray:
        """The rows in double precision, NaN where not measured; or a refusal naming bad rows."""
        features, rows = self._encoder.features, sent.astype(float)
        for narrow, bound in self._inexact_bounds:
            np.copyto(rows, bound, where=rows == narrow)
        if np.count_nonzero(invalid := invalid_numbers(rows, self._low, self._high, self._whole)):
            raise Refusal(
                [
                    issue(
                        f"Row {row}, {features[at].name}", *_fault(features[at], rows.item(row, at))
                    )
                    for row, at in np.argwhere(invalid)[:MAX_FIELD_ERRORS].tolist()
                ]
            )
        if refused := sorted(self._encoder.refusals(rows).items()):
            raise Refusal(
                [issue(f"Row {row}", own[0]["code"], in_words(own)) for row, own in refused]
            )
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
