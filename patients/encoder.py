"""Checking a request's patient and turning it into the row that the graph takes."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from ..schemas.errors import FieldIssue, Refusal, issue
from ..schemas.manifest import Manifest
from .completeness import Completeness
from .history import History, Timeline
from .imputer import Imputer
from .named_values import NamedValues

# A request's visits are timed from its own.
_NOW = np.zeros(1)


@dataclass
class Patient:
    row: np.ndarray  # NaN where not measured.
    carried: Collection[int] = ()  # The features whose value is from an earlier visit.
    # For each derived change that has one, the earlier value that it starts from.
    starts: Mapping[int, float] = field(default_factory=dict)

    def lacks(self, index: int) -> bool:
        """Whether this feature was not measured at this visit."""
        return index in self.carried or math.isnan(self.row.item(index))


# One patient's envelope, or what has been made of it so far.
Request = Mapping[str, Any] | Patient | Refusal
_READ_ALREADY = (Patient, Refusal)


class _Visit(NamedTuple):
    place: str  # Of its features, in the request.
    days_before: float
    values: dict[int, float]


class Encoder:
    def __init__(self, manifest: Manifest) -> None:
        self.features = manifest.spec.features
        self.imputer = Imputer.of(manifest)
        self.rules = self.imputer.rules
        self.completeness = Completeness(self.features, manifest.importances)
        self.history = History(manifest.spec)
        # A patient may have sources too, but scenarios and curves speak of the features alone.
        self.named_inputs = NamedValues(manifest.spec.inputs)
        self.named_features = NamedValues(self.features)
        self.index = self.named_features.index
        self._clips = manifest.clips
        distributions = self.imputer.distributions
        self._low = np.array([-math.inf if d.low is None else d.low for d in distributions])
        self._high = np.array([math.inf if d.high is None else d.high for d in distributions])
        self.training_range = self._low, self._high
        # One place past every category stands for not measured.
        self._no_category = max(len(feature.categories) for feature in self.features)
        self._rare = np.zeros((len(distributions), self._no_category + 1), bool)
        for rare, distribution in zip(self._rare, distributions, strict=True):
            if distribution.shares is not None:
                rare[: len(distribution.shares)] = distribution.shares == 0
        self.is_categorical = np.array([feature.is_categorical for feature in self.features])
        self._nothing_measured = dict.fromkeys(range(len(manifest.spec.inputs)), math.nan)

    def patients(self, requests: Sequence[Request]) -> list[Patient | Refusal]:
        """Each request's patient, from its `features`, `units`, `history` and `date`."""
        suggestions: dict[str, str] = {}
        results = [
            own if isinstance(own, _READ_ALREADY) else self._read(own, suggestions)
            for own in requests
        ]
        rows = {at: result.row for at, result in enumerate(results) if isinstance(result, Patient)}
        if rows:
            positions = list(rows)
            for row, errors in self.refusals(np.array(list(rows.values()))).items():
                results[positions[row]] = Refusal(errors)
        return results

    def _read(self, request: Mapping[str, Any], suggestions: dict[str, str]) -> Patient | Refusal:
        errors: list[FieldIssue] = []
        named, stated = self.named_inputs, request.get("units")
        units = named.units(stated, "units", errors, suggestions) if stated else {}
        values = named.values(request["features"], units, "features", errors, suggestions)
        if not (request.get("history") or self.history.derivations):
            return Refusal(errors) if errors else Patient(self._row(values))
        visits = []
        for position, visit in enumerate(request.get("history") or ()):
            place, stated = f"history[{position}]", visit.get("units")
            own = named.units(stated, f"{place}.units", errors, suggestions) if stated else {}
            place += ".features"
            found = named.values(visit["features"], units | own, place, errors, suggestions)
            visits.append(_Visit(place, visit["daysBefore"], found))
        patient = self._with_history(values, visits, request.get("date"), errors)
        return Refusal(errors) if errors else patient

    def _row(self, values: dict[int, float]) -> np.ndarray:
        """Of the spec's inputs."""
        filled = self._nothing_measured | values
        return np.fromiter(filled.values(), float, len(filled))

    def _with_history(
        self,
        values: dict[int, float],
        visits: list[_Visit],
        day: date | None,
        errors: list[FieldIssue],
    ) -> Patient:
        rows = np.array([self._row(values), *(self._row(visit.values) for visit in visits)])
        measured, earlier = rows[:1], rows[1:]
        for position in self.rules.breaking(earlier):
            errors += self.contradictions(earlier[position], visits[position].place)
        timeline = Timeline.of(earlier, np.array([-visit.days_before for visit in visits], float))
        # The caller says that each visit came first, even one of the same day.
        (row,) = self.history.carried_forward(measured, _NOW, timeline, least_days=0)
        carried = (np.isnan(measured[0]) > np.isnan(row)).nonzero()[0].tolist()
        if len({visit.days_before for visit in visits}) < len(visits):
            errors += self._ambiguities(visits, carried)
        patient = Patient(row[: len(self.features)], carried)
        if self.history.derivations:
            dates = np.array([day.toordinal() if day else math.nan])
            derived, starts = self.history.derived(measured, _NOW, timeline, dates)
            patient.row[list(derived)] = [own.item() for own in derived.values()]
            patient.starts = {i: own.item() for i, own in starts.items() if not np.isnan(own[0])}
        return patient

    def _ambiguities(self, visits: list[_Visit], carried: list[int]) -> list[FieldIssue]:
        """Where the latest visits with a carried value disagree on it."""
        message = "Another visit with the same daysBefore gives another value."
        found = []
        for index in carried:
            giving = [visit for visit in visits if index in visit.values]
            latest = min(giving, key=lambda visit: visit.days_before)
            found += [
                issue(f"{visit.place}.{self.features[index].name}", "AMBIGUOUS_HISTORY", message)
                for visit in giving
                if visit.days_before == latest.days_before
                and visit.values[index] != latest.values[index]
            ]
        return found

    def refusals(self, rows: np.ndarray) -> dict[int, list[FieldIssue]]:
        """Row -> why it gets no risk: too little was measured, or its values break a rule."""
        gaps = np.isnan(rows)
        found = self.completeness.refusals(gaps) if np.count_nonzero(gaps) else {}
        for row in self.rules.breaking(rows):
            found[row] = self.contradictions(rows[row], "features") + found.get(row, [])
        return found

    def contradictions(self, row: np.ndarray, place: str) -> list[FieldIssue]:
        return [
            issue(f"{place}.{self.features[index].name}", "CONTRADICTORY", message)
            for index, message in self.rules.breaches(row)
        ]

    def unfamiliar(self, rows: np.ndarray) -> np.ndarray:
        """Boolean [rows, features]: valid values that training saw rarely or never."""
        categories = np.fmin(rows * self.is_categorical, self._no_category).astype(np.intp)
        rare = self._rare[np.arange(rows.shape[1]), categories]
        return rare | (rows < self._low) | (rows > self._high)

    def warning(self, index: int, value: float, place: str) -> FieldIssue:
        feature = self.features[index]
        if feature.is_categorical:
            message = (
                f"Few or no training patients had {feature.decode(value)}, "
                "so the risk may not reflect it."
            )
        else:
            low, high = self._low[index], self._high[index]
            effect = (
                f"treats it as {min(max(value, low), high):g}" if self._clips else "extrapolates"
            )
            message = (
                f"{feature.with_unit(value)} is outside the training range, {low:g} to "
                f"{feature.with_unit(high)}; the model {effect}."
            )
        return issue(place, "OUTSIDE_TRAINING_RANGE", message)

    def warnings(self, rows: np.ndarray) -> list[list[FieldIssue]]:
        found: list[list[FieldIssue]] = [[] for _ in range(len(rows))]
        for row, index in zip(*np.nonzero(self.unfamiliar(rows)), strict=True):
            name = self.features[index].name
            found[row].append(self.warning(index, rows.item(row, index), f"features.{name}"))
        return found
