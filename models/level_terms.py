"""Calibration within the levels of features.

What keeps a model from fitting noise also flattens its strongest factors, such as age or a rare
shock. Held-out predictions show where, and a few more terms in the logit make up for it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..patients.design import Design
from ..patients.imputer import Imputer
from ..schemas.cohort import Cohort
from .calibration import design_effects, logistic_regression

_IMPORTANT_FEATURES = 10
# Standard errors by which the data must ask for a term. Stretching an important feature's effect
# is the expected correction. Any other is one of a hundred tried, so chance would give it often.
_EVIDENCE_TO_STRETCH, _EVIDENCE_TO_RESHAPE = 2.0, 3.3
_MOST_TERMS = 8
# Precisions of the priors.
_ON_INTERCEPT, _ON_SLOPE, _ON_TERM = 0.01, 25.0, 0.25
_RIDGE = 10


class _Shapes:
    """Columns from which any one feature's effect can be made: flags, or three curves."""

    def __init__(self, imputer: Imputer) -> None:
        self._design: Design = imputer.design
        owners = self._design.feature_of_column
        self._is_number = np.array([not f.is_categorical for f in imputer.features])[owners]
        self.owners = np.concatenate([owners, *[owners[self._is_number]] * 2])

    def of(self, rows: np.ndarray) -> np.ndarray:
        design = self._design.of(rows)
        scores = design[:, self._is_number]
        return np.hstack([design, np.tanh(1.5 * scores), np.abs(scores)])


@dataclass(frozen=True)
class LevelTerms:
    shapes: _Shapes
    intercepts: np.ndarray  # [outcomes]
    slopes: np.ndarray  # [outcomes]
    terms: np.ndarray  # [shapes, outcomes], nearly all 0.

    def applied(self, logits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.intercepts + logits * self.slopes + self.shapes.of(rows) @ self.terms


def fit_level_terms(logits: np.ndarray, held_out: Cohort, imputer: Imputer) -> LevelTerms:
    """`held_out` has filled rows of the imputer's features, which gave `logits` unseen."""
    shapes = _Shapes(imputer)
    columns = shapes.of(held_out.rows)
    centres = columns.mean(axis=0)
    columns -= centres
    # Weights and repeated visits would otherwise pass for more evidence than there is.
    weights = held_out.weights / design_effects(held_out)
    is_arm = np.array([feature.randomised for feature in imputer.features])
    columns[:, is_arm[shapes.owners]] = 0
    fitted = [
        _fit_outcome(columns, shapes.owners, *own)
        for own in zip(logits.T, held_out.labels.T, weights.T, strict=True)
    ]
    intercepts, slopes, terms = map(np.array, zip(*fitted, strict=True))
    return LevelTerms(shapes, intercepts - terms @ centres, slopes, terms.T)


def _fit_outcome(
    columns: np.ndarray,
    owners: np.ndarray,
    logits: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float, np.ndarray]:
    """The intercept, slope and terms. Terms are added one by one, the best supported first."""
    centred = logits - logits.mean()
    effects = _important_effects(columns, owners, centred)
    recipes = np.hstack([effects, np.eye(len(owners))])
    candidates, stretches = columns @ recipes, effects.shape[1]
    chosen: list[int] = []
    while True:
        design = np.column_stack([np.ones(len(logits)), centred, candidates[:, chosen]])
        precision = np.array([_ON_INTERCEPT, _ON_SLOPE, *[_ON_TERM] * len(chosen)])
        fitted, covariance = logistic_regression(design, labels, weights, precision, logits)

        # The score test of each candidate, given what is in the model already.
        risks = expit(logits + design @ fitted)
        variances = weights * risks * (1 - risks)
        overlap = (candidates.T * variances) @ design
        information = variances @ candidates**2 - (overlap @ covariance * overlap).sum(axis=1)
        evidence = (weights * (labels - risks)) @ candidates / np.sqrt(information + _ON_TERM)
        margins = np.abs(evidence) - _EVIDENCE_TO_RESHAPE
        margins[:stretches] = evidence[:stretches] - _EVIDENCE_TO_STRETCH
        margins[chosen] = -1
        if margins.max() < 0 or len(chosen) == _MOST_TERMS:
            intercept = fitted[0] - fitted[1] * logits.mean()
            return intercept, 1 + fitted[1], recipes[:, chosen] @ fitted[2:]
        chosen.append(int(margins.argmax()))


def _important_effects(columns: np.ndarray, owners: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """[shapes, features]: how the features that move the logits most do so."""
    gram = columns.T @ columns + _RIDGE * np.eye(len(owners))
    coefficients = np.linalg.solve(gram, columns.T @ logits)
    effects = coefficients[:, None] * (owners[:, None] == np.unique(owners))
    # By the fourth power, so that a rare but strong factor ranks with the common ones.
    sizes = ((columns @ effects) ** 4).mean(axis=0)
    return effects[:, np.argsort(-sizes)[:_IMPORTANT_FEATURES]]
