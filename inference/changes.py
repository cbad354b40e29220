"""What a scenario does to one patient, and how much that can be believed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..patients.encoder import Encoder, Patient
from ..schemas.errors import BadValue, FieldIssue, Refusal, issue, nearest, quote
from ..schemas.interventions import Intervention, PublishedEffect
from ..schemas.spec import Spec


@dataclass
class Change:
    name: str
    row: np.ndarray
    # The features that it really changes, by index.
    changed: list[int] = field(default_factory=list)
    # The randomised features that are set to a published effect's comparator.
    comparators: list[int] = field(default_factory=list)
    # Published effects by intervention, in the spec's order, so the request's order is immaterial.
    effects: dict[str, PublishedEffect] = field(default_factory=dict)
    outcomes: list[int] = field(default_factory=list)  # Those that it can speak about.
    evidence: str = "ASSOCIATION"
    warnings: list[FieldIssue] = field(default_factory=list)


# Feature index -> its new value, and the field that asks for it.
_Targets = dict[int, tuple[float, str]]


class _Draft(NamedTuple):
    """A change that has yet to be held to the rules and the training range."""

    change: Change
    place: str
    targets: _Targets
    errors: list[FieldIssue]


def apply_ratio(measure: str, ratio: float, risk: float) -> float:
    if measure == "odds-ratio":
        return ratio * risk / (1 - risk + ratio * risk)
    return 1 - (1 - risk) ** ratio


class Changer:
    """Builds changes to one patient. What was not measured stays so."""

    def __init__(
        self, spec: Spec, encoder: Encoder, patient: Patient, units: Mapping[str, Any]
    ) -> None:
        self._spec, self._encoder, self._patient = spec, encoder, patient
        self._offers = {offer.name: offer for offer in spec.interventions}
        self._named = encoder.named_features
        self._units = self._named.units(units, "units", [], {})
        self._suggestions: dict[str, str] = {}

    def change(self, scenario: Mapping[str, Any], place: str) -> Change:
        (change,) = self.changes({place: scenario})
        if isinstance(change, Refusal):
            raise change
        return change

    def changes(self, scenarios: Mapping[str, Mapping[str, Any]]) -> list[Change | Refusal]:
        """For the scenario at each place in a request. Their rows are checked together."""
        drafts = [self._draft(scenario, place) for place, scenario in scenarios.items()]
        rows = np.array([draft.change.row for draft in drafts])
        breaking, unfamiliar = self._encoder.rules.breaking(rows), self._encoder.unfamiliar(rows)
        results: list[Change | Refusal] = []
        for position, draft in enumerate(drafts):
            errors = draft.errors
            if position in breaking and not errors:
                errors = self._broken_rules(draft.change, draft.targets)
            if errors:
                results.append(Refusal(errors))
            else:
                self._assess(draft, unfamiliar[position])
                results.append(draft.change)
        return results

    def _draft(self, scenario: Mapping[str, Any], place: str) -> _Draft:
        errors: list[FieldIssue] = []
        offers = self._named_offers(scenario.get("interventions", []), place, errors)
        targets: _Targets = {}
        for offer, where in offers:
            errors += self._objections(offer, where)
            self._edit(offer.set, offer.add, {}, where, where, targets, errors)
        to_set, to_add = scenario.get("set", {}), scenario.get("add", {})
        self._edit(to_set, to_add, self._units, place, None, targets, errors)
        if not (offers or targets or errors):
            errors.append(issue(place, "EMPTY_SCENARIO", "Give interventions, set or add."))

        name = scenario.get("name") or "+".join([*(o.name for o, _ in offers), *to_set, *to_add])
        change = Change(name, self._patient.row.copy())
        self._apply(change, targets)
        chosen = {offer.name for offer, _ in offers}
        change.effects = {n: o.effect for n, o in self._offers.items() if n in chosen and o.effect}
        change.outcomes = [
            index
            for index, outcome in enumerate(self._spec.outcomes)
            if all(outcome.name in effect.outcomes for effect in change.effects.values())
        ]
        errors += self._conflicts(offers, change, place)
        if not errors:
            errors += self._start_from_comparators(change, targets.keys(), place)
        return _Draft(change, place, targets, errors)

    def _apply(self, change: Change, targets: _Targets) -> None:
        """Adds to `targets` the derived changes that move with them."""
        for index, (value, _) in sorted(targets.items()):
            if value != change.row[index]:
                change.row[index] = value
                change.changed.append(index)
        history, starts = self._encoder.history, self._patient.starts
        for index, source in history.follow(change.row[None], change.changed, starts).items():
            change.changed.append(index)
            targets[index] = change.row.item(index), targets[source][1]

    def _start_from_comparators(
        self, change: Change, targeted: Collection[int], place: str
    ) -> list[FieldIssue]:
        """A ratio against one drug must not be applied to the risk under another."""
        for name, effect in change.effects.items():
            for index, arm in self._named.values(effect.starts_from, {}, place, [], {}).items():
                is_taken = index in targeted or index in change.comparators
                if is_taken and change.row[index] != arm:
                    feature = self._encoder.features[index]
                    message = f"{name} starts from {feature.name} {feature.decode(arm)}."
                    return [issue(f"{place}.interventions", "CONTRADICTORY", message)]
                change.row[index] = arm
                if not is_taken:
                    change.comparators.append(index)
        return []

    def _broken_rules(self, change: Change, targets: _Targets) -> list[FieldIssue]:
        return [
            issue(targets[index][1], "CONTRADICTORY", message)
            for index, message in self._encoder.rules.breaches(change.row)
            if index in targets
        ]

    def _named_offers(
        self, names: list[str], place: str, errors: list[FieldIssue]
    ) -> list[tuple[Intervention, str]]:
        found: dict[str, tuple[Intervention, str]] = {}
        for position, name in enumerate(names):
            where = f"{place}.interventions[{position}]"
            if name in found:
                errors.append(issue(where, "CONTRADICTORY", f"{name} is listed twice."))
            elif name in self._offers:
                found[name] = self._offers[name], where
            else:
                hint = (
                    f"The nearest is {nearest(name, list(self._offers))}." if self._offers else ""
                )
                message = f"This model offers no intervention {quote(name)}. {hint}".strip()
                errors.append(issue(where, "UNKNOWN_INTERVENTION", message))
                break
        return list(found.values())

    def _imputed(self, index: int, where: str) -> list[FieldIssue]:
        if not self._patient.lacks(index):
            return []
        name = self._encoder.features[index].name
        return [issue(where, "IMPUTED_FEATURE", f"This needs {name}, which was not measured.")]

    def _objections(self, offer: Intervention, where: str) -> list[FieldIssue]:
        encoder, row = self._encoder, self._patient.row
        objections = []
        for name, rule in offer.when.items():
            index = encoder.index[name]
            feature = encoder.features[index]
            if self._patient.lacks(index):
                objections += [] if name in offer.changed else self._imputed(index, where)
            elif not rule.holds(feature, row[index]):
                message = f"{offer.name} applies only when {rule.describe(feature)}."
                objections.append(issue(where, "NOT_APPLICABLE", message))
        wanted = self._named.values(offer.set, {}, where, [], {})
        as_it_is = all(row[i] == v and not self._patient.lacks(i) for i, v in wanted.items())
        if wanted and as_it_is and not offer.add and not objections:
            message = f"{offer.name} would change nothing for this patient."
            objections.append(issue(where, "NOT_APPLICABLE", message))
        return objections

    def _edit(
        self,
        to_set: Mapping[str, Any],
        to_add: Mapping[str, Any],
        units: Mapping[int, str],
        place: str,
        blame: str | None,
        targets: _Targets,
        errors: list[FieldIssue],
    ) -> None:
        """Adds to `targets`. Errors name `blame`, or else the member of `set` or `add`."""
        for kind, named in (("set", to_set), ("add", to_add)):
            known = self._named.known(named, f"{place}.{kind}", errors, self._suggestions)
            for index, value in known:
                where = blame or f"{place}.{kind}.{self._encoder.features[index].name}"
                errors += self._imputed(index, where)
                if kind == "add" and self._patient.lacks(index):
                    continue
                try:
                    if index in targets:
                        name = self._encoder.features[index].name
                        raise BadValue("CONTRADICTORY", f"{targets[index][1]} changes {name} too.")
                    targets[index] = self._target(index, kind, value, units.get(index)), where
                except BadValue as bad:
                    errors.append(issue(where, bad.code, bad.message))

    def _target(self, index: int, kind: str, value: object, unit: str | None) -> float:
        feature = self._encoder.features[index]
        if not feature.modifiable:
            raise BadValue("NOT_MODIFIABLE", f"{feature.name} cannot change in a scenario.")
        if kind == "set":
            return feature.encode(value, unit)
        if feature.is_categorical:
            raise BadValue("NOT_NUMERIC", f"{feature.name} is a category: use set.")
        return feature.added_to(self._patient.row.item(index), value, unit)

    def _conflicts(
        self, offers: list[tuple[Intervention, str]], change: Change, place: str
    ) -> list[FieldIssue]:
        present = {offer.name for offer, _ in offers}
        present |= {self._encoder.features[index].name for index in change.changed}
        conflicts = [
            issue(
                where, "CONTRADICTORY", f"{offer.name} cannot be combined with a change of {other}."
            )
            for offer, where in offers
            for other in offer.excludes
            if other in present and other not in (offer.name, *offer.changed)
        ]
        if not change.outcomes:
            message = "These published effects have no outcome in common."
            conflicts.append(issue(f"{place}.interventions", "CONTRADICTORY", message))
        return conflicts

    def _assess(self, draft: _Draft, unfamiliar: np.ndarray) -> None:
        """A mix has its weakest part's evidence."""
        encoder, change, place = self._encoder, draft.change, draft.place
        if all(encoder.features[index].randomised for index in change.changed):
            if change.effects:
                change.evidence = "TRIAL_EFFECT"
            elif change.changed:
                change.evidence = "RANDOMISED"
            else:
                change.warnings.append(issue(place, "NO_CHANGE", "The patient is already so."))
        else:
            message = "This compares patients who differ so. It is not the effect of treating."
            change.warnings.append(issue(place, "ASSOCIATION_ONLY", message))
        if change.effects and len(change.effects) + len(change.changed) > 1:
            message = "Its parts are applied one after another; no trial tested them together."
            change.warnings.append(issue(place, "UNTESTED_COMBINATION", message))
        change.warnings += [
            encoder.warning(index, change.row.item(index), draft.targets[index][1])
            for index in change.changed
            if unfamiliar[index]
        ]
