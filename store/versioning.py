"""Which version of a model is the default: a pure function of the store's contents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from ..schemas.manifest import Manifest
from ..schemas.outcomes import Outcome
from .layout import Promotion


@dataclass(frozen=True)
class _Input:
    name: str
    units: tuple[str | None, ...]  # Its own, then those it converts.
    categories: tuple[str, ...]
    spellings: frozenset[tuple[str, int]]
    minimum: float
    maximum: float
    integer: bool
    required: bool
    modifiable: bool


@dataclass(frozen=True)
class Contract:
    """What callers rely on."""

    inputs: tuple[_Input, ...]
    outcomes: tuple[tuple, ...]
    interventions: frozenset[str]
    rules: frozenset[str]
    held: bool

    @classmethod
    def of(cls, manifest: Manifest) -> "Contract":
        spec = manifest.spec
        inputs = tuple(
            _Input(
                f.name,
                (f.unit, *f.conversions),
                f.categories,
                frozenset(f.index_by_label.items()),
                f.minimum or 0.0,
                f.maximum or 0.0,
                f.integer,
                f.required,
                f.modifiable,
            )
            for f in spec.features
        )
        offered = frozenset(offer.name for offer in spec.interventions)
        by_name = {feature.name: feature for feature in spec.features}
        rules = frozenset(rule.describe(by_name) for rule in spec.rules)
        outcomes = tuple(map(_meaning, spec.outcomes))
        return _shared(cls(inputs, outcomes, offered, rules, manifest.held))


@lru_cache(maxsize=64)
def _shared(contract: Contract) -> Contract:
    """One object for equal contracts, as most versions' are, so a long history costs little."""
    return contract


def _meaning(outcome: Outcome) -> tuple:
    return outcome.name, frozenset(outcome.any_of), outcome.horizon, outcome.horizon_unit


def breaking_changes(old: Contract, new: Contract) -> list[str]:
    """How `new` would break a caller of `old`."""
    before, after = ([feature.name for feature in c.inputs] for c in (old, new))
    changes = [f"feature {name} is gone" for name in before if name not in after]
    changes += [f"feature {name} is new" for name in after if name not in before]
    if not changes and before != after:
        changes.append("the features are in another order")
    successors = {feature.name: feature for feature in new.inputs}
    for was in old.inputs:
        if now := successors.get(was.name):
            narrower = now.minimum > was.minimum or now.maximum < was.maximum
            differences = {
                "has other units": now.units[0] != was.units[0] or set(was.units) - set(now.units),
                "has other categories": now.categories != was.categories
                or was.spellings - now.spellings,
                "has a narrower range": narrower or now.integer > was.integer,
                "is now required": now.required > was.required,
                "can no longer change in a scenario": now.modifiable < was.modifiable,
            }
            changes += [f"feature {was.name} {how}" for how, found in differences.items() if found]
    if old.outcomes != new.outcomes:
        changes.append("the outcomes or their horizons differ")
    changes += [f"a rule is new ({rule.rstrip('.')})" for rule in sorted(new.rules - old.rules)]
    withdrawn = sorted(old.interventions - new.interventions)
    return changes + [f"intervention {name} is withdrawn" for name in withdrawn]


def default_version(
    contracts: Mapping[int, Contract], promotion: Promotion | None, runs: Callable[[int], bool]
) -> int | None:
    """From the promoted version, else the lowest, up through each that breaks no caller.

    `contracts` has the versions whose files are whole. `runs` loads one and checks its answers,
    which is slow, so it is asked only where the answer matters.
    """
    current = None
    candidates = [version for version in sorted(contracts) if not contracts[version].held]
    if promotion:
        candidates = [v for v in candidates if not promotion.version <= v <= promotion.newest]
        if promotion.version in contracts and runs(promotion.version):
            current = promotion.version
            candidates = [version for version in candidates if version > current]
    for contract, alike in groupby(candidates, contracts.__getitem__):
        if current is None or not breaking_changes(contracts[current], contract):
            current = next(filter(runs, reversed(list(alike))), current)
    return current


def why_not_default(
    version: int,
    default: int | None,
    contracts: Mapping[int, Contract],
    promotion: Promotion | None,
) -> str | None:
    """Why a sound version newer than the default answers only when pinned."""
    if default is not None and version <= default:
        return None
    if promotion and version <= promotion.newest:
        return f"Version {promotion.version} was promoted over it."
    if contracts[version].held or default is None:
        return "It was published with --hold." if contracts[version].held else None
    changes = breaking_changes(contracts[default], contracts[version])
    return f"It would break version {default}'s callers: {'; '.join(changes[:5])}."
