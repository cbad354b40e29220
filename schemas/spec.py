"""The spec: the TOML file in which a model owner describes a cohort and a model."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from marshmallow import ValidationError, validate

from .errors import AcsriskError, dotted, leaves
from .features import Feature
from .foreign import ForeignWeights
from .interventions import Intervention
from .outcomes import Outcome, simple_parts
from .records import Name, load_record, snake
from .rules import Rule
from .settings import NetworkSettings, Precision, TrainingSettings, with_preset
from .values import name_key

SPEC_FORMAT = 1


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

    def __post_init__(self) -> None:
        if self.visit_date and not self.patient_id:
            raise ValueError("visit_date needs patient_id.")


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
    data: CohortColumns = field(default_factory=CohortColumns)
    interventions: tuple[Intervention, ...] = ()
    rules: tuple[Rule, ...] = ()
    network: NetworkSettings = field(default_factory=NetworkSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    precision: Precision | None = None
    weights: ForeignWeights | None = None

    expand = staticmethod(with_preset)

    def __post_init__(self) -> None:
        for kind in ("features", "outcomes", "interventions"):
            names = Counter(item.name.casefold() for item in getattr(self, kind))
            if twice := [name for name, count in names.items() if count > 1]:
                raise ValueError(f"Two {kind} are named {twice[0]}.")
        simple_parts(self.outcomes)
        self._check_no_outcome_is_an_input()
        self._check_interventions()
        for rule in self.rules:
            rule.check_against({feature.name: feature for feature in self.features})
        if unknown := set(self.data.subgroups) - {feature.name for feature in self.features}:
            raise ValueError(f"data.subgroups names {min(unknown)}, which is not a feature.")
        if self.weights:
            self.weights.check_against(self.features, self.outcomes)

    def offering(self, features: Sequence[Feature], offers: Sequence[Intervention]) -> "Spec":
        """This spec with other features and fewer interventions, and the rules that are left."""
        names = {item.name for item in (*features, *offers)}
        offers = [replace(o, excludes=tuple(n for n in o.excludes if n in names)) for o in offers]
        data = replace(self.data, subgroups=tuple(n for n in self.data.subgroups if n in names))
        kept = {feature.name for feature in features}
        rules = tuple(rule for rule in self.rules if kept.issuperset(rule.features))
        return replace(
            self, features=tuple(features), interventions=tuple(offers), rules=rules, data=data
        )

    def _check_no_outcome_is_an_input(self) -> None:
        answers = {name_key(c) for o in self.outcomes for c in (o.column, o.time_column) if c}
        for feature in self.features:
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
    try:
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise AcsriskError(f"{path} is not TOML in UTF-8: {error}") from error
    try:
        return load_record(Spec, raw)
    except ValidationError as error:
        lines = [f"  {_place(raw, where)}: {text}" for where, text in leaves(error.messages)]
        raise AcsriskError("\n".join([f"{path} is not a valid spec:", *lines[:20]])) from error


def _place(raw: dict[str, Any], path: tuple[str | int, ...]) -> str:
    """Where an error is, as the spec spells it: `features.age.minimum`, not `features[3]...`."""
    steps: list[str | int] = []
    node: Any = raw
    for step in path:
        if isinstance(step, int):
            node = node[step] if isinstance(node, list) else node
            name = node.get("name") if isinstance(node, dict) else None
            steps.append(name if isinstance(name, str) else step)
        else:
            table = node if isinstance(node, dict) else {}
            steps.append(step if step in table else snake(step))
            node = table.get(steps[-1])
    return dotted(steps) or "spec"
