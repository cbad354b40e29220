"""Which version of a model is the default: a pure function of the store's contents.

The history decides for the versions that it records. Those that were copied in since are taken in
order, and each is accepted if nothing holds it and it breaks no caller of the one before.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import NamedTuple

from .contract import Contract, breaking_changes, why_it_breaks
from .history import PROMOTE_ADVICE, History

_OTHER_MEANING = "Its features, units, categories or outcomes are not those of the last default."


@dataclass(frozen=True)
class Facts:
    """What a version's manifest says, even if its weights are damaged."""

    contract: Contract
    hold: str | None = None  # Why its own release checks held it.
    is_whole: bool = True


class Serving(NamedTuple):
    """The last default of a running service."""

    version: int
    meaning: str


@dataclass
class Decision:
    default: int | None = None
    accepted: set[int] = field(default_factory=set)
    held: dict[int, str] = field(default_factory=dict)  # Version -> why.
    # Why the store does not settle it. Only a service that has a default already then keeps one.
    doubt: str | None = None


def decide(
    versions: Mapping[int, Facts],
    history: History,
    runs: Callable[[int], bool],
    serving: Serving | None = None,
) -> Decision:
    """`runs` loads a version and checks its answers: slow, so it is asked only where it matters."""
    if history.fault:
        return Decision(doubt=history.fault)
    decision = _Succession(versions, history, runs, serving).decide()
    if decision.default is None and serving:
        last = serving.version
        if last in versions and last not in decision.held and runs(last):
            decision.default = last
    return decision


class _Succession:
    def __init__(
        self,
        versions: Mapping[int, Facts],
        history: History,
        runs: Callable[[int], bool],
        serving: Serving | None,
    ) -> None:
        self._versions, self._runs, self._serving = versions, runs, serving
        standings = history.standings(versions)
        self._recorded = standings.accepted
        self._newest_recorded = max(self._recorded, default=-1)
        self._decision = Decision(accepted=set(self._recorded), held=standings.held)
        for version, facts in versions.items():
            if facts.hold and version not in self._recorded:
                self._decision.held.setdefault(version, facts.hold)
        unrecorded = sorted(versions.keys() - self._recorded.keys() - self._decision.held.keys())
        self._older = [version for version in unrecorded if version < self._newest_recorded]
        self._newcomers = [version for version in unrecorded if version > self._newest_recorded]

    def decide(self) -> Decision:
        decision = self._decision
        meaning = self._recorded_meaning() or self._assumed_meaning()
        if decision.doubt and not self._serving:
            return decision
        decision.default = self._recorded_default(meaning)
        self._admit_newcomers(meaning)
        if decision.default is None and self._recorded and not decision.doubt:
            decision.doubt = (
                f"Version {self._newest_recorded} should be the default, but is missing or "
                f"invalid, and no other is known to be safe in its place. {PROMOTE_ADVICE}"
            )
        return decision

    def _recorded_meaning(self) -> str | None:
        if not self._recorded:
            return None
        facts = self._versions.get(self._newest_recorded)
        return self._recorded[self._newest_recorded] or (facts.contract.meaning if facts else None)

    def _assumed_meaning(self) -> str | None:
        """That of the first version, from which the others follow, unless it is gone."""
        if not self._newcomers:
            return None
        first = self._newcomers[0]
        meaning = self._versions[first].contract.meaning
        if first <= self._first_gap():
            return meaning
        for other in self._newcomers:
            if self._versions[other].contract.meaning != meaning:
                self._doubt(first, other)
                break
        return self._serving.meaning if self._serving else meaning

    def _first_gap(self) -> int:
        """The lowest number that may have been a default, and can no longer be examined."""
        whole = {version for version, facts in self._versions.items() if facts.is_whole}
        numbers = count(max(self._newest_recorded, 1))
        return next(n for n in numbers if n not in whole and n not in self._decision.held)

    def _recorded_default(self, meaning: str | None) -> int | None:
        candidates = sorted(self._recorded.keys() & self._versions.keys(), reverse=True)
        # An unrecorded older version may have been rolled back from, unless it is the first.
        if self._older == [1]:
            candidates.append(1)
        for version in candidates:
            if meaning in (None, self._versions[version].contract.meaning) and self._runs(version):
                return version
        return None

    def _admit_newcomers(self, meaning: str | None) -> None:
        decision, first_gap = self._decision, self._first_gap()
        # The last contract that was accepted whatever the missing versions were.
        certain = self._default_contract()
        for contract, group in groupby(self._newcomers, lambda n: self._versions[n].contract):
            alike, current = list(group), self._default_contract()
            reason = _OTHER_MEANING if contract.meaning != meaning else None
            if current and decision.default is not None:
                reason = why_it_breaks(decision.default, current, contract) or reason
                if reason and contract.meaning == meaning and _rivals(current, contract, certain):
                    self._doubt(decision.default, alike[0])
                    decision.default = None
                    return
            if reason:
                decision.held |= dict.fromkeys(alike, reason)
            elif (newest := next(filter(self._runs, reversed(alike)), None)) is not None:
                decision.accepted.update(version for version in alike if version <= newest)
                decision.default = newest
                if alike[0] < first_gap:
                    certain = contract

    def _default_contract(self) -> Contract | None:
        default = self._decision.default
        return None if default is None else self._versions[default].contract

    def _doubt(self, one: int, other: int) -> None:
        self._decision.doubt = (
            f"Versions {one} and {other} would break each other's callers, and an earlier version "
            f"that would tell which was held is missing or invalid. {PROMOTE_ADVICE}"
        )


def _rivals(current: Contract, newer: Contract, certain: Contract | None) -> bool:
    """Whether a missing version could have held back `current`, and let `newer` through."""
    could_follow = certain is None or not breaking_changes(certain, newer)
    return could_follow and bool(breaking_changes(newer, current))
