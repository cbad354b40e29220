"""Teaching one network to give the expected risk from whatever part of a form it is shown.

It is shown patients with values hidden at random, and learns the risk of the whole patient. The
answer that minimises its loss is then the mean risk over what the hidden values could have been.
Which values are hidden has nothing to do with the outcome, so a gap itself predicts nothing.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ..patients.design import Design
from ..patients.imputer import Imputer
from ..schemas.features import Feature
from ..schemas.settings import TrainingSettings
from .calibration import logit
from .networks import Network
from .training import beside, check_finite

BATCH_SIZE = 256
_LEARNING_RATE = 1e-2
_COMPLETE_SHARE = 0.35
_HURRIED_SHARE = 0.25
_GROUP_SHARE = 0.2
# The service refuses a form without these, but whoever runs the graph alone may not.
_REQUIRED_KEPT = 0.8


def hidden_at_random(
    features: Sequence[Feature], importances: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Boolean [count, features]: nothing, any share of the values, groups, or the least telling."""
    shape = count, len(features)
    hidden = rng.random(shape) < 0.95 * rng.random((count, 1)) ** 1.5
    # A clinician in a hurry enters what matters most, as they see it.
    in_a_hurry = rng.random(count) < _HURRIED_SHARE
    ranks = (-importances * rng.lognormal(0, 0.4, shape)).argsort(axis=1).argsort(axis=1)
    hidden[in_a_hurry] = (ranks > len(features) * rng.random((count, 1)) ** 1.5)[in_a_hurry]
    groups = np.unique([feature.group for feature in features], return_inverse=True)[1]
    if groups.any():
        by_group = rng.random(count) < _GROUP_SHARE
        hidden[by_group] = (rng.random((by_group.sum(), groups.max() + 1)) < 0.35)[:, groups]
    is_required = np.array([feature.required for feature in features])
    hidden[np.ix_(rng.random(count) < _REQUIRED_KEPT, is_required)] = False
    hidden[rng.random(count) < _COMPLETE_SHARE] = False
    return hidden


def _rough_importances(rows: np.ndarray, risks: np.ndarray, design: Design) -> np.ndarray:
    """How far each feature moves the logits, by a linear fit."""
    columns, logits = design.of(rows), logit(risks)
    effects = np.linalg.lstsq(columns, logits - logits.mean(axis=0))[0]
    variances = columns.var(axis=0) * (effects**2).mean(axis=1)
    return np.sqrt(np.bincount(design.feature_of_column, variances, minlength=rows.shape[1]))


def distil(
    student: Network,
    rows: np.ndarray,
    risks: np.ndarray,
    imputer: Imputer,
    settings: TrainingSettings,
    rng: np.random.Generator,
) -> None:
    """Trains `student` further, in place, on complete `rows` and the teachers' `risks`."""
    # The transformer goes on at its own pace. The rest has gaps to learn from nothing.
    deep = [*student.blocks.parameters()]
    if student.from_tokens is not None:
        deep += student.from_tokens.parameters()
    shallow = [p for p in student.parameters() if not any(p is other for other in deep)]
    groups = [{"params": shallow}, {"params": deep, "lr": settings.learning_rate}]
    optimiser = torch.optim.Adam(groups, _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.gap_steps)
    # A rare outcome's loss is small, but its errors matter in proportion to its risk.
    on_device = beside(student)
    outcome_weights = on_device(risks.mean(axis=0) ** -0.5)
    importances = _rough_importances(rows, risks, imputer.design)

    student.eval()  # With risks to learn in place of labels, there is no noise to drop out.
    for _ in range(settings.gap_steps):
        batch = rng.integers(len(rows), size=BATCH_SIZE)
        shown = np.where(
            hidden_at_random(imputer.features, importances, BATCH_SIZE, rng), np.nan, rows[batch]
        )
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            student(on_device(shown)), on_device(risks[batch]), outcome_weights
        ).backward()
        optimiser.step()
        schedule.step()
        student.keep_directions()
    check_finite(student)
