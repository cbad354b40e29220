"""A stand-in for the game whose Shapley values are known exactly, to serve as a control variate.

Risk models are close to a curve applied to a sum of one term for each feature. The terms are fitted
to the log-odds of the coalitions seen so far, and the curve, a line plus a few sinusoids, to their
risks. A sinusoid of a sum is a product game, whose Shapley values are one integral each.
"""

from functools import cache

import numpy as np

from .coalitions import Game

_FREQUENCIES = np.arange(1, 6) * np.pi
_TERM_RIDGE, _CURVE_RIDGE = 1e-4, 1e-6
_MOST_ROWS_A_TERM = 30  # More would not make the terms any more useful.
CURVE_PARAMETERS = 2 * len(_FREQUENCIES)


@cache
def _quadrature(players: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre on [0, 1], exact for this degree. An even count avoids the pole at 1/2."""
    nodes, weights = np.polynomial.legendre.leggauss(2 * (players // 4 + 1))
    return (nodes + 1) / 2, weights / 2


def _ridge(design: np.ndarray, target: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    weighted = design.T * (weights / weights.sum())
    return np.linalg.solve(weighted @ design + ridge * np.eye(len(weighted)), weighted @ target)


def _term_columns(values: np.ndarray, categorical: bool) -> np.ndarray:
    """What one player's term is made of, for the patient's value (first) and each reference's."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if categorical or len(distinct) <= 3:
        return ranks[:, None] == np.arange(1, len(distinct))
    centred = 2 * ranks / (len(distinct) - 1) - 1
    # The patient's value is in half the rows, so it gets a term of its own.
    return np.column_stack([centred, centred**2, centred**3, ranks == ranks[0]])


class Surrogate:
    def __init__(self, game: Game) -> None:
        players = len(game.players)
        if len(game.references) == 1:
            columns, self._owners = np.array([[1.0], [0.0]]).repeat(players, 1), np.arange(players)
        else:
            values = np.vstack([game.patient, game.references])[:, game.players]
            are_categorical = game.is_categorical[game.players]
            parts = list(map(_term_columns, values.T, are_categorical, strict=True))
            columns = np.hstack(parts, dtype=float)
            self._owners = np.repeat(np.arange(players), [part.shape[1] for part in parts])
        self._at_reference, self._to_patient = columns[1:], columns[0] - columns[1:]
        self._membership = self._owners[:, None] == np.arange(players)
        self.term_count = len(self._owners)

    def fit(
        self, coalitions: np.ndarray, references: np.ndarray, risks: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its value for each of these coalitions, and its Shapley values over all references."""
        # The terms need only some of the rows. A stride takes them from the whole sample.
        some = slice(None, None, 1 + len(risks) // (_MOST_ROWS_A_TERM * self.term_count))
        terms = self._terms(coalitions[some], references[some], risks[some], weights[some])
        starts, steps = self._at_reference @ terms, (self._to_patient * terms) @ self._membership
        sums = starts[references] + (coalitions @ steps.T)[np.arange(len(risks)), references]
        # Scaled so that the sums seen span [0, 1], half the longest period.
        lowest, span = sums.min(), np.ptp(sums) or 1.0
        basis = _basis((sums - lowest) / span)
        curve = _ridge(basis, risks, weights, _CURVE_RIDGE)
        return basis @ curve, _shapley_of_curve(curve, (starts - lowest) / span, steps / span)

    def _terms(
        self, coalitions: np.ndarray, references: np.ndarray, risks: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        design = self._at_reference[references]
        design += coalitions[:, self._owners] * self._to_patient[references]
        bounded = risks.clip(1e-7, 1 - 1e-7)
        logits = np.log(bounded / (1 - bounded))
        # An error in log-odds costs the more risk, the nearer the risk is to a half.
        share = weights * bounded * (1 - bounded)
        share /= share.sum()
        return _ridge(design - share @ design, logits - share @ logits, share, _TERM_RIDGE)


def _basis(sums: np.ndarray) -> np.ndarray:
    """A constant, the line, the cosines and the sines. Each wave is a power of the first."""
    first = np.exp(1j * _FREQUENCIES[0] * sums)
    waves = np.vander(first, len(_FREQUENCIES) + 1, increasing=True)[:, 1:]
    return np.column_stack([np.ones(len(sums)), sums, waves.real, waves.imag])


def _product_of_the_others(gains: np.ndarray) -> np.ndarray:
    """[frequencies, players]: the other players' `1 + t * gain` multiplied, over t from 0 to 1."""
    nodes, weights = _quadrature(gains.shape[1])
    # Axes: frequency, node, player.
    factors = 1 + nodes[:, None] * gains[:, None, :]
    return weights @ (factors.prod(axis=-1, keepdims=True) / factors)


def _shapley_of_curve(curve: np.ndarray, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For the game `curve(start + sum of the coalition's steps)`, averaged over its rows."""
    cosines, sines = curve[2:].reshape(2, -1)
    # Axes: reference, frequency, player.
    gains = np.exp(1j * steps[:, None, :] * _FREQUENCIES[:, None]) - 1
    # One reference at a time, since each takes memory that grows with the square of the players.
    others = np.array([_product_of_the_others(own) for own in gains])
    amplitudes = (cosines - 1j * sines) * np.exp(1j * starts[:, None] * _FREQUENCIES)
    waves = (amplitudes[:, :, None] * gains * others).real.sum(axis=1)
    return (curve[1] * steps + waves).mean(axis=0)
