"""Named changes that a spec offers as scenarios."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .errors import BadValue
from .features import Feature
from .records import Name, Positive


@dataclass(frozen=True)
class Condition:
    """Which values of one feature a patient must have."""

    one_of: tuple[Any, ...] = ()
    minimum: float | None = None
    maximum: float | None = None

    def holds(self, feature: Feature, encoded: float) -> bool:
        if feature.is_categorical:
            return encoded in [feature.encode(category) for category in self.one_of]
        too_low = self.minimum is not None and encoded < self.minimum
        return not too_low and (self.maximum is None or encoded <= self.maximum)

    def describe(self, feature: Feature) -> str:
        if feature.is_categorical:
            return f"{feature.name} is {' or '.join(map(str, self.one_of))}"
        bounds = {"at least": self.minimum, "at most": self.maximum}
        stated = [f"{word} {feature.with_unit(b)}" for word, b in bounds.items() if b is not None]
        return f"{feature.name} is {' and '.join(stated)}"


@dataclass(frozen=True)
class PublishedEffect:
    measure: Literal["odds-ratio", "rate-ratio"]
    ratio: Positive
    interval: tuple[Positive, ...]
    source: str
    comparator: str
    outcomes: tuple[str, ...]
    # The randomised arms that the comparator stands for. Default: the patient as they are.
    starts_from: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.interval) != 2 or not self.interval[0] <= self.ratio <= self.interval[1]:
            raise ValueError("The interval is [lower, upper], around the ratio.")
        if not self.outcomes:
            raise ValueError("Name the outcomes that the source covers.")


@dataclass(frozen=True)
class Intervention:
    name: Name
    label: str | None = None
    set: dict[str, Any] = field(default_factory=dict)
    add: dict[str, float] = field(default_factory=dict)
    effect: PublishedEffect | None = None
    when: dict[str, Condition] = field(default_factory=dict)
    # Interventions it cannot be combined with, and features that cannot change beside it.
    excludes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.changed) == (self.effect is not None):
            raise ValueError("Needs either changes (set, add) or a published effect.")
        if self.set.keys() & self.add.keys():
            raise ValueError("Both sets and adds to one feature.")

    @property
    def changed(self) -> list[str]:
        return [*self.set, *self.add]

    @property
    def needs(self) -> list[str]:
        """The features it changes or depends on."""
        return [*self.changed, *self.when]

    def check_against(self, features: dict[str, Feature]) -> None:
        for name in self.needs:
            try:
                self._check_use_of(features[name])
            except KeyError:
                raise ValueError(f"Intervention {self.name}: {name} is not a feature.") from None
            except (BadValue, ValueError) as error:
                raise ValueError(f"Intervention {self.name}, feature {name}: {error}") from None
        if self.effect:
            for name, arm in self.effect.starts_from.items():
                feature = features.get(name)
                if not (feature and feature.randomised and arm in feature.categories):
                    raise ValueError(
                        f"Intervention {self.name}: starts_from takes a randomised feature and "
                        f"one of its arms, not {name} = {arm}."
                    )

    def _check_use_of(self, feature: Feature) -> None:
        if feature.name in self.changed and not feature.modifiable:
            raise ValueError("only modifiable features can change.")
        if feature.name in self.add and feature.is_categorical:
            raise ValueError("a category cannot be added to.")
        if feature.name in self.set:
            feature.encode(self.set[feature.name])
        if condition := self.when.get(feature.name):
            bounded = condition.minimum is not None or condition.maximum is not None
            if feature.is_categorical != bool(condition.one_of) or bounded == bool(
                condition.one_of
            ):
                raise ValueError("a condition takes one_of for categories, bounds for numbers.")
            for category in condition.one_of:
                feature.encode(category)
