"""What a visit takes from its date and from earlier visits: carried values and derived features.

Training, scoring a file and a request all come here, so a model meets in use what it learned from.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from ..schemas.derivation import Derivation
from ..schemas.spec import Spec
from .rules import Rules

# More days than lie between any two dates. Nothing reaches further back.
FURTHEST_DAYS = 4_000_000
# Files date visits by the day, so training never has an earlier visit that is nearer than this.
ONE_DAY = 1


@dataclass(frozen=True)
class Timeline:
    """Visits as they were measured. Its rows, like all here, have the spec's `inputs`."""

    rows: np.ndarray
    # In days, ascending. Two patients' visits are over FURTHEST_DAYS apart.
    times: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, times: np.ndarray) -> Timeline:
        """Of visits at one time, the last is the latest. One whose time is NaN is left out."""
        order = times.argsort(kind="stable")[: len(times) - np.count_nonzero(np.isnan(times))]
        # It starts with an empty visit, so that every time has one before it.
        empty = np.full((1, rows.shape[1]), np.nan)
        return cls(np.concatenate([empty, rows[order]]), np.concatenate([[-np.inf], times[order]]))


class History:
    """Its methods take the `rows` to complete and, for each, its time on the timeline (`now`)."""

    def __init__(self, spec: Spec) -> None:
        self._rules = Rules(spec.inputs, spec.rules)
        self._position = {feature.name: index for index, feature in enumerate(spec.inputs)}
        reaches = {
            index: min(feature.carry_forward_days, FURTHEST_DAYS)
            for index, feature in enumerate(spec.features)
            if feature.carry_forward_days is not None
        }
        self._carrying = np.array(list(reaches), np.intp)
        self._carry_days = np.array(list(reaches.values()), float)
        self.derivations = {i: f.derived for i, f in enumerate(spec.features) if f.derived}
        self.needs_date = any(own.is_date_part for own in self.derivations.values())
        window_days = [own.days for own in self.derivations.values() if own.days]
        # The furthest back that any value comes from, or None if none is from an earlier visit.
        self.reach = max([*reaches.values(), *window_days], default=None)

    def carried_forward(
        self, rows: np.ndarray, now: np.ndarray, earlier: Timeline, least_days: int
    ) -> np.ndarray:
        """Each gap filled from the latest visit that has a value, if that is recent enough.

        A visit gives values once it is `least_days` old.
        """
        values = earlier.rows.take(self._carrying, axis=1)
        # For each visit and feature, the last visit up to it that has a value.
        positions = np.arange(len(values))[:, None]
        last_with_value = np.maximum.accumulate(positions * ~np.isnan(values))
        latest = last_with_value[earlier.times.searchsorted(now - least_days, "right") - 1]
        today = rows.take(self._carrying, axis=1)
        takes = np.isnan(today) & (now[:, None] - earlier.times[latest] <= self._carry_days)
        filled = rows.copy()
        offered = values[latest, np.arange(len(self._carrying))]
        filled[:, self._carrying] = np.where(takes, offered, today)
        # The patient has changed since, so an earlier value that breaks a rule no longer stands.
        if self._rules.breaking(filled):
            return np.where(self._rules.in_a_breach(filled), rows, filled)
        return filled

    def derived(
        self, rows: np.ndarray, now: np.ndarray, earlier: Timeline, dates: np.ndarray
    ) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
        """By feature index: each derived feature's values, and the values that changes start from.

        `rows` are as measured, with nothing carried. `dates` are ordinals, NaN where unknown.
        """
        values, starts = {}, {}
        if not self.derivations:
            return values, starts
        # Nothing says which of two values that contradict each other is the wrong one.
        doubtful_now, doubtful = map(self._rules.in_a_breach, (rows, earlier.rows))
        for index, derivation in self.derivations.items():
            if derivation.is_date_part:
                values[index] = _date_parts(derivation, dates)
                continue
            source = self._position[derivation.of or ""]
            usable = ~np.isnan(earlier.rows[:, source]) & ~doubtful[:, source]
            summary = _window(derivation, earlier.rows[usable, source], earlier.times[usable], now)
            if derivation.kind == "change":
                starts[index] = summary
                today = np.where(doubtful_now[:, source], np.nan, rows[:, source])
                values[index] = today - summary
            else:
                values[index] = summary
        return values, starts

    def follow(
        self, rows: np.ndarray, altered: Collection[int], starts: Mapping[int, float]
    ) -> dict[int, int]:
        """Recomputes, in place, the changes of one patient's `altered` features.

        Earlier visits stay as they were. Returns each recomputed change's index and its source's.
        """
        followed = {}
        for index, start in starts.items():
            source = self._position[self.derivations[index].of or ""]
            if source in altered and index not in altered:
                rows[:, index] = rows[:, source] - start
                followed[index] = source
        return followed


def _window(
    derivation: Derivation, values: np.ndarray, times: np.ndarray, now: np.ndarray
) -> np.ndarray:
    """For each of `now`, the summary of its window; for a change, the earliest value in it."""
    assert derivation.days is not None
    begins = times.searchsorted(now - min(derivation.days, FURTHEST_DAYS), "left")
    ends = times.searchsorted(now - ONE_DAY, "right")
    summaries = np.full(len(now), np.nan)
    # In order, or `reduceat` would also work through the long stretches between the windows.
    order = np.flatnonzero(begins < ends)
    order = order[begins[order].argsort()]
    if not len(order):
        return summaries
    begins, ends = begins[order], ends[order]
    if derivation.kind == "change":  # Several values at the earliest time count as their mean.
        ends = times.searchsorted(times[begins], "right")
    bounds, padded = np.column_stack([begins, ends]).ravel(), np.append(values, 0)
    lowest, highest, total = (
        function.reduceat(padded, bounds)[::2] for function in (np.minimum, np.maximum, np.add)
    )
    mean = (total / (ends - begins)).clip(lowest, highest)  # Rounding must not leave the range.
    summaries[order] = {"minimum": lowest, "maximum": highest}.get(derivation.kind, mean)
    return summaries


def _date_parts(derivation: Derivation, dates: np.ndarray) -> np.ndarray:
    """Encoded: a category as its index."""
    holidays = set(derivation.dates)
    listed_years = {int(day[:4]) for day in holidays}

    def part(ordinal: float) -> float:
        if np.isnan(ordinal):
            return np.nan
        day = date.fromordinal(int(ordinal))
        if derivation.kind == "holiday":
            # A list says nothing of the years that it leaves out.
            return day.isoformat() in holidays if day.year in listed_years else np.nan
        parts = {"year": day.year, "month": day.month - 1, "day": day.day, "weekday": day.weekday()}
        return parts[derivation.kind]

    distinct, positions = np.unique(dates, return_inverse=True)
    return np.array([part(ordinal) for ordinal in distinct.tolist()], float)[positions]
