"""A mapping: the TOML file that says how another hospital writes a model's columns and codes."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from .errors import AcsriskError, BadValue, nearest
from .features import Feature
from .outcomes import Outcome
from .spec import CohortColumns, Spec


@dataclass(frozen=True)
class FeatureInOtherUnit(Feature):
    """One whose column holds numbers in `file_unit`, which are converted as they are read."""

    file_unit: str | None = None

    @classmethod
    def of(cls, feature: Feature, file_unit: str) -> FeatureInOtherUnit:
        feature.conversion(file_unit)  # Refuses a unit that it does not take.
        members = {member.name: getattr(feature, member.name) for member in fields(feature)}
        return cls(**members, file_unit=file_unit)


@dataclass(frozen=True)
class FeatureColumn:
    column: str | None = None
    unit: str | None = None
    categories: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # Category -> its codes.
    missing: tuple[Any, ...] = ()

    def as_written(self, feature: Feature) -> Feature:
        """The feature as the file has it."""
        if feature.derived:
            raise ValueError("It is derived, so no column holds it.")
        if self.categories and self.categories.keys() != set(feature.categories):
            listed = ", ".join(feature.categories) or "none"
            raise ValueError(f"Give codes for each of its categories and no other: {listed}.")
        # The training file's codes say nothing about another hospital's.
        feature = replace(
            feature,
            column=self.column or feature.name,
            file_codes=self.categories,
            flags={},
            missing=self.missing,
        )
        return FeatureInOtherUnit.of(feature, self.unit) if self.unit else feature


@dataclass(frozen=True)
class OutcomeColumn:
    column: str
    yes: tuple[Any, ...] = ()
    no: tuple[Any, ...] = ()
    missing: tuple[Any, ...] = ()
    time_column: str | None = None

    def as_written(self, outcome: Outcome) -> Outcome:
        time_column = self.time_column or outcome.time_column
        codes = {"yes": self.yes, "no": self.no, "missing": self.missing}
        return replace(outcome, column=self.column, time_column=time_column, any_of=(), **codes)


@dataclass(frozen=True)
class Mapping:
    features: dict[str, FeatureColumn] = field(default_factory=dict)
    outcomes: dict[str, OutcomeColumn] = field(default_factory=dict)
    data: CohortColumns | None = None

    @staticmethod
    def expand(raw: dict[str, Any]) -> dict[str, Any]:
        """A text alone is the column's name."""
        for section in ("features", "outcomes"):
            if isinstance(raw.get(section), dict):
                raw[section] = {
                    name: {"column": stated} if isinstance(stated, str) else stated
                    for name, stated in raw[section].items()
                }
        return raw

    def applied_to(self, spec: Spec) -> Spec:
        """A spec that only serves to read the file."""
        try:
            inputs = _mapped(spec.inputs, self.features)
            return Spec(
                spec.name,
                inputs[: len(spec.features)],
                _mapped(spec.outcomes, self.outcomes),
                data=self.data or spec.data,
                sources=inputs[len(spec.features) :],
                rules=spec.rules,
            )
        except ValueError as error:
            raise AcsriskError(f"The mapping does not fit {spec.name}. {error}") from error

    def columns(self) -> list[str]:
        """Every column that it names, all of which the file must have."""
        named: list[str | None] = [own.column or name for name, own in self.features.items()]
        if self.data:
            named += [self.data.patient_id, self.data.visit_date, *self.data.only_with]
        return [name for name in named if name]


def _mapped(items: tuple, columns: dict[str, Any]) -> tuple:
    by_name = {item.name: item for item in items}
    for name, column in columns.items():
        if name not in by_name:
            raise ValueError(
                f"Nothing is named {name}. The nearest is {nearest(name, [*by_name])}."
            )
        try:
            by_name[name] = column.as_written(by_name[name])
        except (ValueError, BadValue) as error:
            reason = error.message if isinstance(error, BadValue) else error
            raise ValueError(f"{name}: {reason}") from error
    return tuple(by_name.values())
