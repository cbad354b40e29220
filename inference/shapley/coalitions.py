"""The game that attributions solve: a patient's features replace a reference's, some at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Value = Callable[[np.ndarray], np.ndarray]


class Game:
    """Its players are the features in which some reference differs from the patient.

    `shares_passes`: rows that agree on their categories cost little more than one of them.
    """

    def __init__(
        self,
        value: Value,
        patient: np.ndarray,
        references: np.ndarray,
        categorical: np.ndarray,
        shares_passes: bool = False,
    ) -> None:
        self.shares_passes = shares_passes
        self.value, self.patient, self.references = value, patient, references
        self.players = np.flatnonzero((references != patient).any(axis=0))
        self.categorical = categorical[self.players]

    def rows(self, coalitions: np.ndarray, references: np.ndarray) -> np.ndarray:
        """For each boolean row over the players, that reference with those values the patient's."""
        rows = self.references[references]
        rows[:, self.players] = np.where(
            coalitions, self.patient[self.players], rows[:, self.players]
        )
        return rows


@dataclass(frozen=True)
class Solution:
    contributions: np.ndarray  # [players], adding up to risk - base_risk
    standard_errors: np.ndarray
    risk: float
    base_risk: float
    exact: bool
    converged: bool
    rows: int  # How many the model was asked for.
