"""Shapley values with few passes of the transformer.

Most of a network's interactions are in its head, which is cheap. What the transformer hands to the
head, the context, is a sum of one part for each group of features that attend to one another. Where
the groups are small, a few passes give every part exactly. Otherwise the context is still nearly a
sum of one term for each feature, bent by how many are the patient's: a few passes fit the terms
and the bend, and estimate what they miss.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .coalitions import Game, Solution, Value, subsets_of
from .estimator import MAX_ROWS, TARGET_ERROR, excess_error, sample
from .regression import PairedRegression, draw_coalitions, spread_evenly

# The head's game leaves room for the error of what it misses.
_HEAD_TARGET_ERROR = 0.7 * TARGET_ERROR
_MOST_HEAD_ROWS = 4 * MAX_ROWS
# Fewer would leave so few residuals that a lucky sample could stop early.
_PAIRS_A_PLAYER = 1.4
_SPARE_PAIRS = 4


@dataclass(frozen=True)
class Split:
    """A network in two parts."""

    groups: Sequence[Sequence[int]]  # Of the features that the transformer reads.
    whole: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # Rows to risks and contexts.
    head: Callable[[np.ndarray, np.ndarray], np.ndarray]  # Rows and contexts to risks.


def solve_split(game: Game, split: Split, seed: int = 0) -> Solution:
    """For a game with one reference."""
    groups = [np.intersect1d(group, game.players).astype(int) for group in split.groups]
    pairs = math.ceil(_PAIRS_A_PLAYER * sum(map(len, groups))) + _SPARE_PAIRS
    if sum(2 ** len(group) - 1 for group in groups) <= 3 * pairs:
        return _by_parts(game, split, groups, seed)
    passes = _Passes(game, split, np.concatenate(groups), np.random.default_rng(seed))
    passes.extend(pairs)
    on_terms = _head_on_fitted_terms(game, split, passes)
    cheap = sample(game.with_value(on_terms), seed, _HEAD_TARGET_ERROR, _MOST_HEAD_ROWS)
    while True:
        solution = _corrected(cheap, passes, passes.risks - on_terms(passes.rows))
        excess = excess_error(solution.contributions, solution.standard_errors, TARGET_ERROR)
        if excess < 1 or not cheap.converged or 4 * pairs > MAX_ROWS:
            return replace(solution, converged=excess < 1)
        pairs = math.ceil(pairs * min(max(excess, 1.2), 2))
        passes.extend(pairs)


def _by_parts(game: Game, split: Split, groups: list[np.ndarray], seed: int) -> Solution:
    (reference,), patient = game.references, game.patient
    # The reference and the patient, then the reference with each subset of each group.
    rows = [np.array([reference, patient])]
    for group in groups:
        own = np.tile(reference, (2 ** len(group) - 1, 1))
        own[:, group] = np.where(subsets_of(len(group))[1:], patient[group], reference[group])
        rows.append(own)
    risks, contexts = split.whole(np.vstack(rows))
    parts = (contexts - contexts[0]).astype(np.float32)
    # A subset's number is its members as binary digits. Subset 0 is the reference, in row 0.
    digits = np.zeros((len(patient), len(groups)))
    for number, group in enumerate(groups):
        digits[group, number] = 2.0 ** np.arange(len(group))
    rows_before = np.cumsum(list(map(len, rows)))[:-1] - 1

    def value(asked: np.ndarray) -> np.ndarray:
        subsets = ((asked == patient) @ digits).astype(int)
        chosen = np.zeros((len(asked), len(parts)), np.float32)
        np.put_along_axis(chosen, np.where(subsets, rows_before + subsets, 0), 1, axis=1)
        return split.head(asked, contexts[0] + chosen @ parts)

    solution = sample(game.with_value(value), seed, _HEAD_TARGET_ERROR, _MOST_HEAD_ROWS)
    # With reduced precision the two ways to a risk differ a little, and the whole network's stands.
    base_risk, risk = risks[:2]
    rest = (risk - base_risk - solution.contributions.sum()) / len(game.players)
    excess = excess_error(solution.contributions, solution.standard_errors, TARGET_ERROR)
    return Solution(
        solution.contributions + rest,
        solution.standard_errors,
        risk,
        base_risk,
        exact=False,
        converged=excess < 1,
        rows=len(risks),
    )


class _Passes:
    """The whole network's answers: for the reference, the patient, then pairs of coalitions."""

    def __init__(
        self, game: Game, split: Split, read: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._game, self._split, self._rng = game, split, rng
        self.is_read = np.isin(game.players, read)  # By the transformer.
        self._coalitions = np.empty((0, len(game.players)), bool)
        self.rows = np.array([game.references[0], game.patient])
        self._answers: list[tuple[np.ndarray, np.ndarray]] = []

    def extend(self, pairs: int) -> None:
        points = spread_evenly(len(self._coalitions), pairs)[:, 0]
        read = draw_coalitions(points, int(self.is_read.sum()), self._rng)
        # The other players join as often as those do.
        chances = read.mean(axis=1, keepdims=True)
        coalitions = self._rng.random((len(points), len(self.is_read))) < chances
        coalitions[:, self.is_read] = read
        both = np.stack([coalitions, ~coalitions], axis=1).reshape(-1, len(self.is_read))
        answered = len(self.rows) if self._answers else 0
        self._coalitions = np.vstack([self._coalitions, coalitions])
        self.rows = np.vstack([self.rows, self._game.rows(both, np.zeros(len(both), int))])
        self._answers.append(self._split.whole(self.rows[answered:]))
        self.risks, self.contexts = map(np.concatenate, zip(*self._answers, strict=True))
        self.regression = PairedRegression(self._coalitions[:, self.is_read])

    def shapley_values(self, values: np.ndarray) -> np.ndarray:
        """Of the players that the transformer reads, for a value or a vector of each row."""
        equal_share = (values[1] - values[0]) / self.is_read.sum()
        return self.regression.coefficients(self.target(values)) + equal_share

    def target(self, values: np.ndarray) -> np.ndarray:
        half_differences = (values[2::2] - values[3::2]) / 2
        return half_differences - np.multiply.outer(
            self.regression.shares - 0.5, values[1] - values[0]
        )


def _head_on_fitted_terms(game: Game, split: Split, passes: _Passes) -> Value:
    columns = game.players[passes.is_read]

    def design(rows: np.ndarray) -> np.ndarray:
        """A column for each feature's term, and one for the bend, which is 0 at both ends."""
        members = rows[:, columns] == game.patient[columns]
        share = members.mean(axis=1)
        return np.column_stack([members, share * (1 - share)])

    start = passes.contexts[0].astype(np.float32)
    terms = passes.shapley_values(passes.contexts)
    seen = design(passes.rows)
    left_over = passes.contexts - start - seen[:, :-1] @ terms
    bend = seen[:, -1] @ left_over / (seen[:, -1] @ seen[:, -1])
    weights = np.vstack([terms, bend]).astype(np.float32)

    def value(rows: np.ndarray) -> np.ndarray:
        return split.head(rows, start + design(rows).astype(np.float32) @ weights)

    return value


def _corrected(cheap: Solution, passes: _Passes, missed: np.ndarray) -> Solution:
    # The very figures that the head's values add up to.
    missed[:2] = passes.risks[:2] - [cheap.base_risk, cheap.risk]
    contributions, variances = cheap.contributions.copy(), cheap.standard_errors**2
    contributions[passes.is_read] += passes.shapley_values(missed)
    variances[passes.is_read] += passes.regression.variances(passes.target(missed))
    base_risk, risk = passes.risks[:2]
    errors, rows = np.sqrt(variances), len(passes.rows)
    return Solution(contributions, errors, risk, base_risk, False, cheap.converged, rows)
