"""What a version's callers rely on, and how another version would break them."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..schemas.derivation import Derivation
from ..schemas.manifest import sha256
from ..schemas.spec import Spec


@dataclass(frozen=True)
class _Input:
    name: str
    units: tuple[str | None, ...]  # Its own, then those it converts.
    categories: tuple[str, ...]
    spellings: frozenset[tuple[str, int]]
    minimum: float
    maximum: float
    integer: bool
    takes_limits: bool
    required: bool
    modifiable: bool
    derivation: Derivation | None
    is_source: bool  # Then it is no column of the tensor.


@dataclass(frozen=True)
class Contract:
    inputs: tuple[_Input, ...]
    outcomes: tuple[tuple, ...]
    interventions: frozenset[str]
    rules: frozenset[str]

    @classmethod
    def of(cls, spec: Spec) -> Contract:
        inputs = tuple(
            _Input(
                name=feature.name,
                units=(feature.unit, *feature.conversions),
                categories=feature.categories,
                spellings=frozenset(feature.index_by_label.items()),
                minimum=feature.minimum or 0.0,
                maximum=feature.maximum or 0.0,
                integer=feature.integer,
                takes_limits=bool(feature.limits),
                required=feature.required,
                modifiable=feature.modifiable,
                derivation=feature.derived,
                is_source=position >= len(spec.features),
            )
            for position, feature in enumerate(spec.inputs)
        )
        outcomes = tuple(outcome.meaning for outcome in spec.outcomes)
        offered = frozenset(offer.name for offer in spec.interventions)
        by_name = {feature.name: feature for feature in spec.features}
        rules = frozenset(rule.describe(by_name) for rule in spec.rules)
        return _shared(cls(inputs, outcomes, offered, rules))

    @cached_property
    def meaning(self) -> str:
        """Equal for versions that read a request the same way and answer the same question.

        Between those, a caller may meet a refusal, but never a misread value. Histories store it,
        so how it is computed must not change.
        """
        inputs = [(own.name, own.units[0], own.categories) for own in self.inputs]
        return sha256(json.dumps([inputs, self.outcomes]).encode())[:16]


@lru_cache(maxsize=64)
def _shared(contract: Contract) -> Contract:
    """One object for equal contracts, as most versions' are, so a long history costs little."""
    return contract


def breaking_changes(old: Contract, new: Contract) -> list[str]:
    """How `new` would break a caller of `old`."""
    before = [feature.name for feature in old.inputs]
    after = [feature.name for feature in new.inputs]
    changes = [f"feature {name} is gone" for name in before if name not in after]
    changes += [f"feature {name} is new" for name in after if name not in before]
    if not changes and before != after:
        changes.append("the features are in another order")
    successors = {feature.name: feature for feature in new.inputs}
    for was in old.inputs:
        if now := successors.get(was.name):
            changes += [f"feature {was.name} {how}" for how in _input_changes(was, now)]
    if old.outcomes != new.outcomes:
        changes.append("the outcomes or their horizons differ")
    changes += [f"a rule is new ({rule.rstrip('.')})" for rule in sorted(new.rules - old.rules)]
    withdrawn = sorted(old.interventions - new.interventions)
    return changes + [f"intervention {name} is withdrawn" for name in withdrawn]


def _input_changes(was: _Input, now: _Input) -> list[str]:
    narrower = now.minimum > was.minimum or now.maximum < was.maximum
    differences = {
        "has other units": now.units[0] != was.units[0] or set(was.units) - set(now.units),
        "has other categories": now.categories != was.categories or was.spellings - now.spellings,
        "has a narrower range": narrower or (now.integer and not was.integer),
        "no longer takes detection limits": was.takes_limits and not now.takes_limits,
        "is derived in another way": _origin(now) != _origin(was),
        "moves into or out of the tensor": now.is_source != was.is_source,
        "is now required": now.required and not was.required,
        "can no longer change in a scenario": was.modifiable and not now.modifiable,
    }
    return [how for how, found in differences.items() if found]


def _origin(feature: _Input) -> tuple | None:
    """Without the list of holidays, which must grow every year."""
    derivation = feature.derivation
    return derivation and (derivation.kind, derivation.of, derivation.days)


def why_it_breaks(version: int, old: Contract, new: Contract) -> str | None:
    """The reason to hold `new` back from the callers of `old`, which is that version's."""
    changes = breaking_changes(old, new)
    if not changes:
        return None
    return f"It would break version {version}'s callers: {'; '.join(changes[:5])}."
