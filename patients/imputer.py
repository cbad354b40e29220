"""Values for what was not measured, drawn at random from chained linear equations."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..schemas.features import Feature
from ..schemas.imputation import Distribution, Equations
from ..schemas.manifest import Manifest
from ..schemas.rules import Rule
from .design import Design, normal_ranks, normal_scores
from .rules import Rules

_SWEEPS = 5
_SYNTHESIS_SWEEPS = 20
_FIXED_SWEEPS = 8
_TAIL_STEPS = 6
# Penalised equations, and quantiles without tails, make numbers vary less than real patients' do.
# Risk is convex, so it would come out too low.
_WIDENING = 1.07

# (sweep, feature, the positions of the rows that lack it) -> a uniform number for each of those.
Chance = Callable[[int, int, np.ndarray], np.ndarray]


def by_luck(rng: np.random.Generator) -> Chance:
    return lambda _sweep, _feature, rows: rng.random(len(rows))


def gaps_by_feature(rows: np.ndarray) -> dict[int, np.ndarray]:
    """Feature index -> the positions of the rows that lack it, where any do."""
    missing = np.isnan(rows)
    return {f: np.flatnonzero(missing[:, f]) for f in np.flatnonzero(missing.any(axis=0)).tolist()}


class Imputer:
    """Every row that it completes obeys the rules, if the measured values leave a way to."""

    def __init__(
        self, equations: Equations, features: Sequence[Feature], rules: Sequence[Rule]
    ) -> None:
        self.equations, self.distributions = equations, equations.distributions
        self.features = features
        self.rules = Rules(features, rules)
        self.design = Design(self.distributions)
        # A randomised arm is independent of everything else, whatever the fit made of it.
        is_arm = np.array([feature.randomised for feature in features])
        is_free = ~is_arm[self.design.feature_of_column]
        width = self.design.width
        self.coefficients = equations.coefficients.reshape(width, width) * np.outer(
            is_free, is_free
        )
        self.spreads = equations.spreads * _WIDENING
        self._stratified: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, manifest: Manifest) -> Imputer:
        return cls(manifest.imputer, manifest.spec.features, manifest.spec.rules)

    @cached_property
    def typical(self) -> np.ndarray:
        """The medians and commonest categories, as far as the rules allow them together."""
        rows = np.array([[distribution.typical for distribution in self.distributions]])
        return self.mended(rows, np.ones(rows.shape, bool))[0]

    def draw(
        self, rows: np.ndarray, rng: np.random.Generator, observed: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """Each NaN replaced by a random plausible value, so that a gap cannot be told afterwards.

        `observed` holds each feature's training values, sorted. Without it, the quantiles serve.
        """
        # Sweep 0 draws from each feature's own distribution, and that is all `median` asks for.
        sweeps = _SWEEPS if self.equations.method == "mice" else 1
        return self._complete(rows, sweeps, by_luck(rng), observed)

    def synthesise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Invented patients with roughly the cohort's margins and correlations."""
        unknown = np.full((count, len(self.distributions)), np.nan)
        return self._complete(unknown, _SYNTHESIS_SWEEPS, by_luck(rng))

    def completions(self, rows: np.ndarray, count: int) -> np.ndarray:
        """[rows, count, features]: stratified draws, which depend on nothing but the row itself."""
        if count not in self._stratified:
            self._stratified[count] = _latin_hypercube(len(self.features), count)
        table = self._stratified[count]

        def chance(sweep: int, feature: int, positions: np.ndarray) -> np.ndarray:
            return table[sweep, feature, positions % count]

        filled = self._complete(rows.repeat(count, axis=0), len(table), chance, self._with_tails)
        return filled.reshape(len(rows), count, -1)

    @cached_property
    def _with_tails(self) -> list[np.ndarray]:
        return list(map(_values_with_tails, self.features, self.distributions, strict=True))

    def _complete(
        self,
        rows: np.ndarray,
        sweeps: int,
        chance: Chance,
        observed: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        missing = np.isnan(rows)
        incomplete = np.flatnonzero(missing.any(axis=1))
        gaps, design = gaps_by_feature(rows[incomplete]), self.design.of(rows[incomplete])

        def own_chance(sweep: int, feature: int, positions: np.ndarray) -> np.ndarray:
            return chance(sweep, feature, incomplete[positions])

        for sweep in range(sweeps):
            self.sweep(design, gaps, own_chance, sweep)
        filled = rows.copy()
        for feature, positions in gaps.items():
            drawn = design[positions, self.design.columns[feature]]
            values = observed[feature] if observed else self.distributions[feature].quantiles
            filled[incomplete[positions], feature] = self._real_values(feature, drawn, values)
        return self.mended(filled, missing)

    def sweep(
        self, design: np.ndarray, gaps: dict[int, np.ndarray], chance: Chance, sweep: int
    ) -> None:
        """Draws each gap anew, in place, given the rest of its row.

        Sweep 0 ignores the rest. Started from their means, two closely related gaps would hold
        each other there.
        """
        for feature, positions in gaps.items():
            columns, distribution = self.design.columns[feature], self.distributions[feature]
            uniform = chance(sweep, feature, positions)[:, None]
            mean, spread = 0.0, 1.0
            if sweep:
                lacking = design if len(positions) == len(design) else design[positions]
                mean = lacking @ self.coefficients[columns].T
                spread = self.spreads[columns]
            if distribution.shares is None:
                design[positions, columns] = mean + spread * normal_scores(uniform)
                continue
            shares = distribution.shares[distribution.contrasts]
            reached = np.maximum(mean + shares, 0).cumsum(axis=-1) > uniform
            design[positions, columns] = (reached.cumsum(axis=1) == 1) - shares

    def _real_values(
        self, feature: int, drawn: np.ndarray, values: np.ndarray | None
    ) -> np.ndarray:
        distribution = self.distributions[feature]
        if distribution.shares is not None:
            flags = (drawn + distribution.shares[distribution.contrasts]).round()
            return distribution.typical + flags @ (distribution.contrasts - distribution.typical)
        assert values is not None
        return values[(normal_ranks(drawn[:, 0]) * len(values)).astype(int)]

    def mended(self, filled: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """`filled`, in place, with other values in those of its `gaps` that break a rule."""
        if not self.rules:
            return filled
        broken = self.rules.broken(filled)
        if not np.count_nonzero(broken):
            return filled
        # A form lists the broader question first, so the later answer gives way first.
        suspects = set(self.rules.pairs[broken.nonzero()[1]].ravel().tolist())
        for feature in sorted(suspects, reverse=True):
            own_rules = self.rules.involving[feature]
            (positions,) = (broken @ own_rules & gaps[:, feature]).nonzero()
            if not len(positions):
                continue
            candidates = self._alternatives(feature, filled[positions, feature])
            trials = filled[positions].repeat(candidates.shape[1], axis=0)
            trials[:, feature] = candidates.ravel()
            faults = self.rules.broken(trials)
            best = faults.sum(axis=1).reshape(candidates.shape).argmin(axis=1)
            best += np.arange(0, len(trials), candidates.shape[1])
            filled[positions], broken[positions] = trials[best], faults[best]
            if not np.count_nonzero(broken):
                break
        return filled

    def _alternatives(self, feature: int, values: np.ndarray) -> np.ndarray:
        """[values, alternatives], the best first: the commonest category, or the nearest number."""
        distribution, declared = self.distributions[feature], self.features[feature]
        if distribution.shares is not None:
            return (-distribution.shares).argsort(kind="stable")[None].repeat(len(values), axis=0)
        assert distribution.quantiles is not None
        ends = [distribution.low, distribution.high, declared.minimum, declared.maximum]
        numbers = np.append(distribution.quantiles, np.array(ends, float))
        return numbers[np.abs(numbers - values[:, None]).argsort(axis=1, kind="stable")]


def _values_with_tails(feature: Feature, distribution: Distribution) -> np.ndarray:
    """Sorted values that stand for a number's, out to its training range: risk is in the tails."""
    quantiles = distribution.quantiles
    if quantiles is None:
        return np.empty(0)
    values = quantiles.repeat(2 * _TAIL_STEPS)
    # The outermost quantile is in the middle of its own values. Beyond it they lead to the end.
    scores = normal_scores((np.arange(_TAIL_STEPS + 1) + 0.5) / len(values))
    outward = ((scores[-1] - scores) / (scores[-1] - scores[0]))[:-1]
    values[:_TAIL_STEPS] += outward * (distribution.low - quantiles[0])
    values[-_TAIL_STEPS:] += outward[::-1] * (distribution.high - quantiles[-1])
    return values.round() if feature.integer else values


def _latin_hypercube(features: int, count: int) -> np.ndarray:
    """[sweeps, features, count]: evenly spaced uniform numbers, in an order of its own for each."""
    # NumPy keeps this generator's numbers the same in every release, and so answers stay the same.
    noise = np.random.RandomState(0).standard_normal((_FIXED_SWEEPS, features, count))
    # Every patient gets the same table, so chance correlations in it would bias them all alike.
    # The last two sweeps decide the values, and are made as nearly orthogonal as can be.
    last = noise[-2:].reshape(-1, count)
    left, _, right = np.linalg.svd(last - last.mean(axis=1, keepdims=True), full_matrices=False)
    noise[-2:] = (left[:, : count - 1] @ right[: count - 1]).reshape(2, features, count)
    return (noise.argsort(axis=-1).argsort(axis=-1) + 0.5) / count
