"""The envelopes of requests, checked the same way over HTTP and from Python.

Feature values are left to the encoder: a marshmallow field for each would triple the cost.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, cast

from marshmallow import Schema, ValidationError, fields, pre_load, validate

from .derivation import parse_date
from .errors import MAX_FIELD_ERRORS, Refusal, dotted, issue, leaves

_CODES = {"Missing data for required field.": "REQUIRED", "Unknown field.": "UNKNOWN_FIELD"}
_UNSET = {"units": (None, {}), "history": (None, []), "date": (None,)}
MAX_ID_LENGTH = 256


@dataclass(frozen=True)
class Limits:
    max_patients: int = 2000
    max_scenarios: int = 64
    max_grid_points: int = 2500
    max_visits: int = 50

    def enforce(self, limit: str, count: int, field: str) -> None:
        if count > (most := getattr(self, limit)):
            message = f"{count} is more than the limit of {most} (--{limit.replace('_', '-')})."
            raise Refusal.of(field, "LIMIT_EXCEEDED", message)

    def enforce_on(self, body: Any) -> None:
        """Before anything walks the lists."""
        lists = {"patients": "max_patients", "scenarios": "max_scenarios", "history": "max_visits"}
        for field, limit in lists.items():
            if isinstance(body, dict) and isinstance(body.get(field), list):
                self.enforce(limit, len(body[field]), field)


def about(description: str, **more: Any) -> dict[str, Any]:
    return {"metadata": {"description": description, **more}}


class Envelope(Schema):
    """Unknown members are refused: a misspelt `units` must not be ignored."""

    error_messages: ClassVar = {"type": "Must be a JSON object."}  # pyright: ignore

    @pre_load
    def drop_nulls(self, raw: Any, **_: Any) -> Any:
        # Jackson writes unset fields as null.
        if not isinstance(raw, Mapping):
            return raw
        stated = ((key, value) for key, value in raw.items() if value is not None)
        return dict(islice(stated, MAX_FIELD_ERRORS))


class Id(fields.String):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        return super()._deserialize(str(value) if type(value) is int else value, attr, data)


class Choice(fields.String):
    """One of a few codes in any letter case; a plain string in OpenAPI, so that more can follow."""

    def __init__(self, codes: list[str], **options: Any) -> None:
        super().__init__(allow_none=True, **options)
        self._codes = codes

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        code = super()._deserialize(value, attr, data).upper()
        if code not in self._codes:
            raise ValidationError(f"Must be {' or '.join(self._codes)}.")
        return code


class Day(fields.String):
    """A plain string in OpenAPI: with a format, a generated client needs a module for dates."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Any:
        try:
            return parse_date(super()._deserialize(value, attr, data))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class Values(fields.Raw):
    """A list whose items are checked later."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list:
        if not isinstance(value, list | tuple):
            raise ValidationError("Not a valid list.")
        return list(value)


class ShortList(fields.List):
    """Refuses a list of absurd length before checking its items one by one."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list:
        if isinstance(value, list) and len(value) > MAX_FIELD_ERRORS:
            raise ValidationError("Has too many items.")
        return super()._deserialize(value, attr, data, **kwargs)


def feature_map(description: str, required: bool = False) -> fields.Dict:
    shape = about(description, additionalProperties=True)
    return fields.Dict(required=required, allow_none=not required, **shape)


def _units(description: str) -> fields.Dict:
    shape = about(description, additionalProperties={"type": "string", "nullable": True})
    return fields.Dict(allow_none=True, **shape)


class Visit(Envelope):
    daysBefore = fields.Float(required=True, validate=validate.Range(min=0))
    features = feature_map("What was measured at that visit.", required=True)
    units = _units("Where they differ from the request's units.")


class PredictionRequest(Envelope):
    features = feature_map(
        "Feature names to numbers, category labels or booleans. Absent or null: not measured.",
        required=True,
    )
    units = _units("Feature names to UCUM units. They apply to every value in the request.")
    history = fields.List(
        fields.Nested(Visit),
        allow_none=True,
        **about("Earlier visits, for derived features and for gaps within carryForwardDays."),
    )
    date = Day(allow_none=True, **about("This visit's, like 2024-01-31, for derived features."))


class BatchPatient(PredictionRequest):
    id = Id(
        allow_none=True,
        validate=validate.Length(max=MAX_ID_LENGTH),
        **about("Echoed in the result."),
    )


class BatchRequest(Envelope):
    patients = fields.List(fields.Nested(BatchPatient), required=True)
    units = _units("For every patient who states none for that feature.")


class _BatchEnvelope(BatchRequest):
    """Leaves each patient to be checked alone, so that one bad patient does not fail the rest."""

    patients = Values(required=True)


class ScenarioRequest(Envelope):
    name = fields.String(allow_none=True, validate=validate.Length(max=256))
    interventions = ShortList(fields.String(), allow_none=True, **about("Names on the card."))
    set = feature_map("Modifiable features and their new values.")
    add = fields.Dict(
        allow_none=True,
        **about(
            "Amounts to add to modifiable features.",
            additionalProperties={"type": "number", "format": "double"},
        ),
    )


class ScenariosRequest(PredictionRequest):
    scenarios = fields.List(
        fields.Nested(ScenarioRequest),
        allow_none=True,
        **about("Absent or empty: each of the card's interventions that applies."),
    )


_REFERENCES = (
    "Whom the patient is compared with. TYPICAL (the default): one patient with the cohort's "
    "medians and commonest categories. COHORT: 32 invented patients who resemble the cohort, at "
    "about ten times the work."
)


class AttributionsRequest(PredictionRequest):
    outcome = fields.String(allow_none=True, **about("Default: the first."))
    reference = Choice(["TYPICAL", "COHORT"], **about(_REFERENCES))
    referenceFeatures = feature_map(
        "A patient to compare with in place of reference, such as the last visit. The answer's "
        "reference is then CUSTOM."
    )
    scenario = fields.Nested(ScenarioRequest)


class AxisRequest(Envelope):
    feature = fields.String(required=True)
    values = Values(
        allow_none=True,
        **about("Numbers or categories. Default: the cohort's range.", type="array", items={}),
    )


class DependenceRequest(PredictionRequest):
    axes = ShortList(fields.Nested(AxisRequest), required=True, validate=validate.Length(1, 2))


class UncertaintyRequest(PredictionRequest):
    outcome = fields.String(allow_none=True, **about("For measureNext. Default: the first."))


UNCERTAINTY = UncertaintyRequest()
PREDICTION, BATCH, BATCH_PATIENT = PredictionRequest(), _BatchEnvelope(), BatchPatient()
SCENARIOS, ATTRIBUTIONS, DEPENDENCE = ScenariosRequest(), AttributionsRequest(), DependenceRequest()
_NEEDING_ONLY_FEATURES = {PREDICTION, BATCH_PATIENT, SCENARIOS, ATTRIBUTIONS, UNCERTAINTY}


def _load_request(schema: Schema, body: Any, limits: Limits) -> dict[str, Any]:
    limits.enforce_on(body)
    try:
        return cast(dict[str, Any], schema.load(body))
    except ValidationError as error:
        found = islice(leaves(error.messages), MAX_FIELD_ERRORS)
        errors = [
            issue(dotted(at) or "body", _CODES.get(text, "INVALID"), text) for at, text in found
        ]
        raise Refusal(errors) from None


def request_or_refusal(schema: Schema, body: Any, limits: Limits) -> dict[str, Any] | Refusal:
    if schema in _NEEDING_ONLY_FEATURES and _is_bare(body, with_id=schema is BATCH_PATIENT):
        return {"features": body["features"]}
    try:
        return _load_request(schema, body, limits)
    except Refusal as refusal:
        return Refusal(refusal.errors)  # Without the traceback, which would hold the whole batch.


def _is_bare(body: Any, with_id: bool) -> bool:
    """The commonest envelope leaves the schema nothing to check, and costs it as much as any."""
    if type(body) is not dict or type(body.get("features")) is not dict:
        return False
    for member, value in body.items():
        if member == "id" and with_id and type(value) in (str, int):
            if len(str(value)) > MAX_ID_LENGTH:
                return False
        elif member != "features" and (member not in _UNSET or value not in _UNSET[member]):
            return False
    return True
