"""The spec: the TOML file in which a model owner describes a cohort and a model."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from marshmallow import validate

from .derived_features import as_source, completed
from .features import Feature
from .foreign import ForeignWeights
from .interventions import Intervention
from .outcomes import Outcome, simple_parts
from .records import Name
from .rules import Rule
from .settings import NetworkSettings, Precision, ReleaseLimits, TrainingSettings, with_preset
from .toml_files import read_toml
from .values import name_key

SPEC_FORMAT = 1
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(-[A-Za-z0-9]{2,8})*")


def check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"No encoding is named {name}. Try one like cp1252 or gbk.") from None


@dataclass(frozen=True)
class CohortColumns:
    patient_id: str | None = None
    visit_date: str | None = None
    # strptime format of `visit_date`, where it is not ISO 8601.
    date_format: str | None = None
    # Rows that are empty in any of these columns are not part of the cohort.
    only_with: tuple[str, ...] = ()
    # Features by which reports break results down. Default: age and sex.
    subgroups: tuple[str, ...] = ()
    # For text that is not Unicode, a workbook of several tables, and a number such as 1,234.
    encoding: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None

    def __post_init__(self) -> None:
        if self.encoding:
            check_encoding(self.encoding)


@dataclass(frozen=True)
class Transparency:
    """What a hospital must record about a predictive model, and only its owner can say."""

    developer: str | None = None
    contact: str | None = None
    population: str | None = None
    out_of_scope: str | None = None
    external_validations: str | None = None
    update_schedule: str | None = None


@dataclass(frozen=True)
class Spec:
    name: Name
    features: Annotated[tuple[Feature, ...], validate.Length(min=1)]
    outcomes: Annotated[tuple[Outcome, ...], validate.Length(min=1)]
    format_version: Annotated[
        int, validate.Equal(SPEC_FORMAT, error="This acsrisk reads spec format {other} only.")
    ] = SPEC_FORMAT
    title: str | None = None
    intended_use: str = "Not stated."
    data_credit: str = "Not stated."
    transparency: Transparency = field(default_factory=Transparency)
    # Language tag -> a text on the card -> its translation.
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    data: CohortColumns = field(default_factory=CohortColumns)
    # Measurements that the model reads only through the features derived from them.
    sources: tuple[Feature, ...] = ()
    interventions: tuple[Intervention, ...] = ()
    rules: tuple[Rule, ...] = ()
    network: NetworkSettings = field(default_factory=NetworkSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    precision: Precision | None = None
    weights: ForeignWeights | None = None
    release: ReleaseLimits = field(default_factory=ReleaseLimits)

    expand = staticmethod(with_preset)

    def __post_init__(self) -> None:
        named = {
            "features": self.inputs,
            "outcomes": self.outcomes,
            "interventions": self.interventions,
        }
        for kind, items in named.items():
            names = Counter(item.name.casefold() for item in items)
            if twice := [name for name, count in names.items() if count > 1]:
                raise ValueError(f"Two {kind} are named {twice[0]}.")
        object.__setattr__(self, "features", completed(self.features, self.sources))
        has_date_parts = any(f.derived and f.derived.is_date_part for f in self.features)
        if self.data.visit_date and not (self.data.patient_id or has_date_parts):
            raise ValueError("data.visit_date needs patient_id.")
        for language in self.labels:
            if not _LANGUAGE_TAG.fullmatch(language):
                raise ValueError(f"labels.{language} is not a language tag, such as zh-Hans.")
        simple_parts(self.outcomes)
        self._check_no_outcome_is_an_input()
        self._check_interventions()
        for rule in self.rules:
            rule.check_against({feature.name: feature for feature in self.features})
        if unknown := set(self.data.subgroups) - {feature.name for feature in self.features}:
            raise ValueError(f"data.subgroups names {min(unknown)}, which is not a feature.")
        if self.weights:
            self.weights.check_against(self.features, self.outcomes)

    @property
    def inputs(self) -> tuple[Feature, ...]:
        """The features, and after them the sources."""
        return self.features + self.sources

    def offering(self, features: Sequence[Feature], offers: Sequence[Intervention]) -> Spec:
        """This spec with other features and fewer interventions, and the rules that are left.

        A feature that is gone stays as a source while another is derived from it.
        """
        names = {item.name for item in (*features, *offers)}
        offers = [replace(o, excludes=tuple(n for n in o.excludes if n in names)) for o in offers]
        data = replace(self.data, subgroups=tuple(n for n in self.data.subgroups if n in names))
        kept = {feature.name for feature in features}
        rules = tuple(rule for rule in self.rules if kept.issuperset(rule.features))
        summarised = {feature.derived.of for feature in features if feature.derived} - kept
        if not data.patient_id and not any(feature.derived for feature in features):
            data = replace(data, visit_date=None)
        return replace(
            self,
            features=tuple(features),
            sources=tuple(as_source(own) for own in self.inputs if own.name in summarised),
            interventions=tuple(offers),
            rules=rules,
            data=data,
        )

    def shared_outcomes(self, other: Spec) -> list[tuple[int, int]]:
        """For each outcome that means the same in both, its position here and in `other`."""
        theirs = {outcome.meaning: index for index, outcome in enumerate(other.outcomes)}
        own = enumerate(outcome.meaning for outcome in self.outcomes)
        return [(index, theirs[meaning]) for index, meaning in own if meaning in theirs]

    def _check_no_outcome_is_an_input(self) -> None:
        answers = {name_key(c) for o in self.outcomes for c in (o.column, o.time_column) if c}
        for feature in self.inputs:
            for column in feature.flags.values() or [feature.source]:
                if name_key(column) in answers:
                    raise ValueError(f"Feature {feature.name} reads {column}, an outcome's column.")

    def _check_interventions(self) -> None:
        features = {feature.name: feature for feature in self.features}
        excludable = features.keys() | {offer.name for offer in self.interventions}
        outcomes = {outcome.name for outcome in self.outcomes}
        for offer in self.interventions:
            offer.check_against(features)
            covered = offer.effect.outcomes if offer.effect else ()
            if unknown := (set(offer.excludes) - excludable) | (set(covered) - outcomes):
                raise ValueError(f"Intervention {offer.name}: nothing is named {min(unknown)}.")


def read_spec(path: Path) -> Spec:
    return read_toml(path, Spec)
