"""Shapley values: by enumeration when that is cheap, else by paired leverage-score regression."""

import math

import numpy as np

from .coalitions import Game, Solution
from .surrogate import CURVE_PARAMETERS, Surrogate

EXACT_ROWS = 1024
MAX_ROWS = 4096
TARGET_ERROR = 0.05
_NEGLIGIBLE_RISK = 1e-7
_SPARE_PAIRS = 4
# With fewer numeric players, few passes would be saved.
_LEAST_NUMBERS_TO_CLUSTER, _CLUSTER_PAIRS, _SPARE_CLUSTERS = 20, 6, 10
_STRIDES = np.array([(math.sqrt(5) - 1) / 2, math.sqrt(2) - 1])


def solve(game: Game, seed: int = 0, exact_rows: int = EXACT_ROWS) -> Solution:
    differing = (game.references != game.patient).sum(axis=1).tolist()
    if sum(2**count for count in differing) <= exact_rows:
        return _enumerate(game)
    return _Sampler(game, seed).solve()


def _enumerate(game: Game) -> Solution:
    own_players = [np.flatnonzero(d) for d in (game.references != game.patient)[:, game.players]]
    subsets = [np.arange(2 ** len(own))[:, None] >> np.arange(len(own)) & 1 for own in own_players]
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


class _Sampler:
    """Draws coalitions with their complements, all sizes equally often.

    Where numbers are many and only categories are costly, it draws clusters: one coalition, and
    others with the same categories and its numeric players shuffled.
    """

    def __init__(self, game: Game, seed: int) -> None:
        self._game, self._rng = game, np.random.default_rng(seed)
        self._surrogate, self._players = Surrogate(game), len(game.players)
        self._end_values = game.value(np.vstack([game.references, game.patient]))
        self._risk, self._base_risks = self._end_values[-1], self._end_values[:-1]
        # Risks swing more, the higher they are, so riskier references are drawn more often.
        swing = np.sqrt(self._base_risks * (1 - self._base_risks)) + 1e-6
        swing = swing * (swing + np.sqrt(self._risk * (1 - self._risk)))
        self._chances = swing / swing.sum()
        self._coalitions = np.empty((0, self._players), bool)
        self._references = np.empty(0, int)
        self._pair_values = np.empty((0, 2))
        many = (~game.categorical).sum() >= _LEAST_NUMBERS_TO_CLUSTER
        clustered = game.shares_passes and many and len(game.references) == 1
        self._cluster = _CLUSTER_PAIRS if clustered else 1

    def solve(self) -> Solution:
        pairs = self._players + self._surrogate.term_count + CURVE_PARAMETERS + _SPARE_PAIRS
        most = max(MAX_ROWS // 2, 4 * pairs)
        if self._cluster > 1:
            clusters = int(self._game.categorical.sum()) + _SPARE_CLUSTERS
            pairs, most = max(pairs, self._cluster * clusters), most * self._cluster // 2
        while True:
            self._sample(math.ceil(pairs / self._cluster))
            pairs = len(self._coalitions)
            contributions, errors = self._estimate()
            allowed = max(TARGET_ERROR * math.hypot(*contributions), _NEGLIGIBLE_RISK)
            excess = math.hypot(*errors) / allowed
            if excess < 1 or pairs >= most:
                base_risk, rows = self._base_risks.mean(), 2 * pairs + len(self._end_values)
                return Solution(
                    contributions, errors, self._risk, base_risk, False, excess < 1, rows
                )
            # The error falls with the root of the sample, and faster while that is small.
            pairs = min(most, math.ceil(pairs * min(max(excess**1.5, 1.2), 3)))

    def _sample(self, clusters: int) -> None:
        drawn = len(self._coalitions) // self._cluster
        # A low-discrepancy sequence spreads sizes and references evenly, wherever it stops.
        points = np.arange(drawn + 1, clusters + 1)[:, None] * _STRIDES % 1
        sizes = 1 + (points[:, 0] * (self._players - 1)).astype(int)
        references = self._chances.cumsum()[:-1].searchsorted(points[:, 1])
        coalitions = self._rng.random((len(points), self._players)).argsort(axis=1) < sizes[:, None]
        if self._cluster > 1:
            coalitions, references = (a.repeat(self._cluster, 0) for a in (coalitions, references))
            numeric = ~self._game.categorical
            coalitions[:, numeric] = self._rng.permuted(coalitions[:, numeric], axis=1)
        both = np.stack([coalitions, ~coalitions], axis=1).reshape(-1, self._players)
        values = self._game.value(self._game.rows(both, references.repeat(2)))
        self._coalitions = np.vstack([self._coalitions, coalitions])
        self._references = np.append(self._references, references)
        self._pair_values = np.vstack([self._pair_values, values.reshape(-1, 2)])

    def _estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The surrogate's exact values, plus a regression estimate for what it misses."""
        players, inside, used = self._players, self._coalitions, self._references
        pairs, sizes, count = len(inside), inside.sum(axis=1), len(self._chances)
        weights = 1 / (sizes * (players - sizes))
        undersampling = 1 / (count * self._chances[used])
        ends = np.zeros((count + 1, players), bool)
        ends[-1] = True
        risks = np.concatenate([*self._pair_values.T, self._end_values])
        fitted, known = self._surrogate.fit(
            np.vstack([inside, ~inside, ends]),
            np.concatenate([used, used, np.arange(count + 1) % count]),
            risks,
            np.append(np.tile(weights * undersampling, 2), np.full(count + 1, 2 / players)),
        )
        missed = risks - fitted
        totals = missed[-1] - missed[2 * pairs : -1]
        # Complements cancel all pairwise interactions; centring enforces the sum.
        shares = sizes / players
        target = (missed[:pairs] - missed[pairs : 2 * pairs]) / 2 - (shares - 0.5) * totals[used]
        target *= undersampling
        design = inside - shares[:, None]
        weighted = design.T * weights
        # The constant fills the one direction that centring leaves undetermined.
        gram = weighted @ design + 1 / players + 1e-9 * np.eye(players)
        influence = np.linalg.solve(gram, weighted)
        correction = influence @ target
        variances = _jackknife(design, influence, target - design @ correction, self._cluster)
        # Widened for what the surrogate took from the same sample.
        spare = pairs - players
        taken = CURVE_PARAMETERS + self._surrogate.term_count - players
        variances *= spare / (spare - taken)
        # Each rests on few residuals, and all share their noise: a low one is likelier luck.
        # With few players their tails are heavy too. The 5 is from measuring coverage.
        costly = self._game.categorical & (self._cluster > 1)
        for alike in (kind for kind in (costly, ~costly) if kind.any()):
            own = variances[alike]
            variances[alike] = np.maximum(own, own.mean()) * (1 + 5 / len(own))
        return known + correction + totals.mean() / players, np.sqrt(variances)


def _jackknife(
    design: np.ndarray, influence: np.ndarray, residuals: np.ndarray, cluster: int
) -> np.ndarray:
    """Each coefficient's variance, from how far it moves when one cluster is left out."""
    players = design.shape[1]
    design, influence = (matrix.reshape(-1, cluster, players) for matrix in (design, influence.T))
    leverages, axes = np.linalg.eigh(design @ influence.mT)
    widened = residuals.reshape(-1, 1, cluster) @ axes / (1 - leverages.clip(max=0.95))[:, None]
    return ((widened @ axes.mT @ influence) ** 2).sum(axis=(0, 1))
