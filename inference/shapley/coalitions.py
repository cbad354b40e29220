"""The game that attributions solve: a patient's features replace a reference's, some at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Value = Callable[[np.ndarray], np.ndarray]


def subsets_of(count: int) -> np.ndarray:
    """[2 ** count, count] of 0 and 1: row n has the binary digits of n, the lowest first."""
    return np.arange(2**count)[:, None] >> np.arange(count) & 1


class Game:
    """Its players are the features in which some reference differs from the patient."""

    def __init__(
        self, value: Value, patient: np.ndarray, references: np.ndarray, is_categorical: np.ndarray
    ) -> None:
        self.is_categorical = is_categorical  # [features]
        self.value, self.patient, self.references = value, patient, references
        self.players = np.flatnonzero((references != patient).any(axis=0))

    def with_value(self, value: Value) -> Game:
        return Game(value, self.patient, self.references, self.is_categorical)

    def rows(self, coalitions: np.ndarray, references: np.ndarray) -> np.ndarray:
        """For each boolean row over the players, that reference with those values the patient's."""
        is_the_patients = np.zeros((len(coalitions), len(self.patient)), bool)
        is_the_patients[:, self.players] = coalitions
        return np.where(is_the_patients, self.patient, self.references[references])


@dataclass(frozen=True)
class Solution:
    contributions: np.ndarray  # [players], adding up to risk - base_risk
    standard_errors: np.ndarray
    risk: float
    base_risk: float
    exact: bool
    converged: bool
    rows: int  # How many the model was asked for.
