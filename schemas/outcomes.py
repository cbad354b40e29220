"""What a model predicts, and which outcomes imply which."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .records import Name, Positive, Share
from .values import NO, YES, code_key


@dataclass(frozen=True)
class Outcome:
    name: Name
    label: str | None = None
    column: str | None = None
    # The file's codes for an event and for none, where they are not plain yes and no.
    yes: tuple[Any, ...] = ()
    no: tuple[Any, ...] = ()
    missing: tuple[Any, ...] = ()
    any_of: tuple[str, ...] = ()
    time_column: str | None = None
    horizon: Positive | None = None
    horizon_unit: str | None = None
    # The risk from which a patient is high risk, in place of one for the target sensitivity.
    threshold: Share | None = None

    def __post_init__(self) -> None:
        if bool(self.column) == bool(self.any_of):
            raise ValueError("Needs either a column or any_of.")
        timing = (self.time_column, self.horizon, self.horizon_unit)
        if any(timing) and (self.any_of or not all(timing)):
            raise ValueError("A horizon needs column, time_column, horizon and horizon_unit.")
        if bool(self.yes) != bool(self.no) or self.event_codes & self.no_event_codes:
            raise ValueError("Give both `yes` and `no` codes, with none in common, or neither.")

    @property
    def meaning(self) -> tuple:
        """Equal for outcomes that are the same to a caller, wherever their labels come from."""
        return self.name, tuple(sorted(self.any_of)), self.horizon, self.horizon_unit

    @property
    def event_codes(self) -> frozenset[str]:
        return frozenset(map(code_key, self.yes)) or YES

    @property
    def no_event_codes(self) -> frozenset[str]:
        return frozenset(map(code_key, self.no)) or NO

    def implies(self, other: Outcome) -> bool:
        """Whether every patient with this simple outcome has the other too."""
        if self.column != other.column or not self.event_codes <= other.event_codes:
            return False
        if self.horizon is None or other.horizon is None:
            return other.horizon is None
        return self.time_column == other.time_column and self.horizon <= other.horizon


def simple_parts(outcomes: Sequence[Outcome]) -> list[list[int]]:
    """For each outcome, the outcomes with a column that it is made of: itself, if it has one."""
    position = {outcome.name: index for index, outcome in enumerate(outcomes)}

    def parts(name: str, within: tuple[str, ...]) -> set[int]:
        if name not in position:
            raise ValueError(f"Outcome {within[-1]} lists {name}, which is not an outcome.")
        if name in within:
            raise ValueError(f"Outcome {name} is a part of itself.")
        nested = [parts(part, (*within, name)) for part in outcomes[position[name]].any_of]
        return set().union(*nested) or {position[name]}

    return [sorted(parts(outcome.name, ())) for outcome in outcomes]


def implications(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Boolean [outcomes, outcomes]: the row implies the column, so its risk is never the higher."""
    parts = [[outcomes[index] for index in indices] for indices in simple_parts(outcomes)]
    return np.array(
        [
            [all(any(part.implies(other) for other in wider) for part in own) for wider in parts]
            for own in parts
        ]
    )
