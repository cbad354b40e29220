"""The proof that a model's risks follow the directions that its spec declares."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..schemas.features import Feature
from ..schemas.imputation import Distribution
from ..schemas.manifest import BundleError
from .graphs import Risks

# A tenth of a percentage point.
DIRECTION_TOLERANCE = 0.001
_CHECKED_ROWS = 500


def _steps(feature: Feature, distribution: Distribution) -> list[list[float]]:
    """Encoded values, step by step along the feature's direction."""
    if distribution.quantiles is None:
        return [[float(category) for category in step] for step in feature.steps]
    ends = np.array([distribution.low, distribution.high], float)
    return [[value] for value in np.unique([*ends, *distribution.quantiles[::5]]).tolist()]


def largest_breaks(
    features: Sequence[Feature],
    distributions: Sequence[Distribution],
    risks: Risks,
    rows: np.ndarray,
) -> dict[str, float]:
    """Each feature with a direction -> the most that any of these rows' risks goes against it."""
    breaks = {}
    for index, feature in enumerate(features):
        if not feature.direction:
            continue
        by_step = []
        for values in _steps(feature, distributions[index]):
            varied = np.tile(rows, (len(values), 1))
            varied[:, index] = np.repeat(values, len(rows))
            by_step.append(feature.sign * risks(varied).reshape(len(values), len(rows), -1))
        falls = (early.max(axis=0) - late.min(axis=0) for early, late in combinations(by_step, 2))
        breaks[feature.name] = max([0.0, *(float(fall.max()) for fall in falls)])
    return breaks


def verify_directions(
    features: Sequence[Feature],
    distributions: Sequence[Distribution],
    risks: Risks,
    rows: np.ndarray,
) -> None:
    rows = np.random.default_rng(0).permutation(rows)[:_CHECKED_ROWS]
    for name, size in largest_breaks(features, distributions, risks, rows).items():
        if size > DIRECTION_TOLERANCE:
            raise BundleError(
                f"The weights go against the direction of {name}, by up to {size:.2g} in risk; the "
                f"limit is {DIRECTION_TOLERANCE:g}. Train them to follow it, or take `direction` "
                "out of the spec. Nothing was published."
            )
