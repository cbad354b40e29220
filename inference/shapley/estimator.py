"""Shapley values: by enumeration when that is cheap, else by paired leverage-score regression."""

import math

import numpy as np

from .coalitions import Game, Solution, subsets_of
from .regression import PairedRegression, draw_coalitions, spread_evenly
from .surrogate import CURVE_PARAMETERS, Surrogate

EXACT_ROWS = 1024
MAX_ROWS = 4096
TARGET_ERROR = 0.05
_NEGLIGIBLE_RISK = 1e-7
_SPARE_PAIRS = 4
_PAIRS_A_PLAYER_WHEN_LARGE = 10


def solve(game: Game, seed: int = 0, exact_rows: int = EXACT_ROWS) -> Solution:
    return _enumerate(game) if rows_to_enumerate(game) <= exact_rows else sample(game, seed)


def rows_to_enumerate(game: Game) -> int:
    return sum(2**count for count in (game.references != game.patient).sum(axis=1).tolist())


def sample(
    game: Game, seed: int, target_error: float = TARGET_ERROR, most_rows: int = MAX_ROWS
) -> Solution:
    return _Sampler(game, seed).solve(target_error, most_rows)


def excess_error(contributions: np.ndarray, errors: np.ndarray, target: float) -> float:
    """Their relative error as a multiple of the target."""
    return math.hypot(*errors) / max(target * math.hypot(*contributions), _NEGLIGIBLE_RISK)


def _enumerate(game: Game) -> Solution:
    own_players = [np.flatnonzero(d) for d in (game.references != game.patient)[:, game.players]]
    subsets = [subsets_of(len(own)) for own in own_players]
    rows = []
    for reference, (own, members) in enumerate(zip(own_players, subsets, strict=True)):
        coalitions = np.zeros((len(members), len(game.players)), bool)
        coalitions[:, own] = members
        rows.append(game.rows(coalitions, np.full(len(members), reference)))
    ends = np.cumsum([len(members) for members in subsets])
    values = np.split(game.value(np.vstack(rows)), ends[:-1])
    risk, contributions = values[0][-1], np.zeros(len(game.players))
    for own, members, value in zip(own_players, subsets, values, strict=True):
        value[-1], count = risk, len(own)  # One figure for the patient, so that the sum is exact.
        chances = np.array(
            [1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0]
        )
        sizes = members.sum(axis=1, keepdims=True)
        contributions[own] += value @ np.where(members, chances[sizes - 1], -chances[sizes])
    base_risk = sum(value[0] for value in values) / len(values)
    errors = np.zeros(len(game.players))
    return Solution(contributions / len(values), errors, risk, base_risk, True, True, int(ends[-1]))


def _chances_of_references(base_risks: np.ndarray, risk: float) -> np.ndarray:
    """Risks swing more, the higher they are, so riskier references are drawn more often."""
    swing = np.sqrt(base_risks * (1 - base_risks)) + 1e-6
    swing = swing * (swing + np.sqrt(risk * (1 - risk)))
    return swing / swing.sum()


class _Sampler:
    """Draws coalitions with their complements, until the error is small enough."""

    def __init__(self, game: Game, seed: int) -> None:
        self._game, self._rng = game, np.random.default_rng(seed)
        self._surrogate, self._players = Surrogate(game), len(game.players)
        self._ends = np.vstack([game.references, game.patient])
        self._end_values: np.ndarray = np.empty(0)
        self._chances = np.ones(1)
        # A lone reference needs no weighing, so its ends wait for the first sample's call.
        if len(game.references) > 1:
            self._end_values = game.value(self._ends)
            self._chances = _chances_of_references(self._end_values[:-1], self._end_values[-1])
        self._coalitions = np.empty((0, self._players), bool)
        self._references = np.empty(0, int)
        self._pair_values = np.empty((0, 2))

    def solve(self, target_error: float, most_rows: int) -> Solution:
        pairs = self._players + self._surrogate.term_count + CURVE_PARAMETERS + _SPARE_PAIRS
        most = max(most_rows // 2, 4 * pairs)
        while True:
            self._sample(pairs)
            contributions, errors = self._estimate()
            excess = excess_error(contributions, errors, target_error)
            if excess < 1 or pairs >= most:
                risk, base_risk = self._end_values[-1], self._end_values[:-1].mean()
                rows = 2 * pairs + len(self._ends)
                return Solution(contributions, errors, risk, base_risk, False, excess < 1, rows)
            pairs = min(most, math.ceil(pairs * self._growth(pairs, excess)))

    def _growth(self, pairs: int, excess: float) -> float:
        """The error falls with the root of the sample, and faster while that is small."""
        if pairs < _PAIRS_A_PLAYER_WHEN_LARGE * self._players:
            return min(max(excess**1.5, 1.2), 3)
        # A little over, since estimating again from a large sample costs as much as drawing it.
        return 1.1 * excess**2

    def _sample(self, pairs: int) -> None:
        points = spread_evenly(len(self._coalitions), pairs)
        references = self._chances.cumsum()[:-1].searchsorted(points[:, 1])
        coalitions = draw_coalitions(points[:, 0], self._players, self._rng)
        both = np.stack([coalitions, ~coalitions], axis=1).reshape(-1, self._players)
        rows = self._game.rows(both, references.repeat(2))
        if len(self._end_values):
            values = self._game.value(rows)
        else:
            values = self._game.value(np.vstack([self._ends, rows]))
            self._end_values, values = values[: len(self._ends)], values[len(self._ends) :]
        self._coalitions = np.vstack([self._coalitions, coalitions])
        self._references = np.append(self._references, references)
        self._pair_values = np.vstack([self._pair_values, values.reshape(-1, 2)])

    def _estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The surrogate's exact values, plus a regression estimate for what it misses."""
        players, inside, used = self._players, self._coalitions, self._references
        pairs, count = len(inside), len(self._chances)
        regression = PairedRegression(inside)
        undersampling = 1 / (count * self._chances[used])
        weights = regression.weights * undersampling
        ends = np.zeros((count + 1, players), bool)
        ends[-1] = True
        risks = np.concatenate([*self._pair_values.T, self._end_values])
        fitted, known = self._surrogate.fit(
            np.vstack([inside, ~inside, ends]),
            np.concatenate([used, used, np.arange(count + 1) % count]),
            risks,
            np.concatenate([weights, weights, np.full(count + 1, 2 / players)]),
        )
        missed = risks - fitted
        totals = missed[-1] - missed[2 * pairs : -1]
        half_differences = (missed[:pairs] - missed[pairs : 2 * pairs]) / 2
        target = (half_differences - (regression.shares - 0.5) * totals[used]) * undersampling
        contributions = known + regression.coefficients(target) + totals.mean() / players
        # Widened for what the surrogate took from the same sample.
        spare = pairs - players
        taken = CURVE_PARAMETERS + self._surrogate.term_count - players
        return contributions, np.sqrt(regression.variances(target) * spare / (spare - taken))
