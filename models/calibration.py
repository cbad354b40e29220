"""From logits to calibrated, ordered risks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError
from ..schemas.features import Feature
from ..schemas.manifest import ArmEffects
from ..schemas.outcomes import Outcome, implications, simple_parts
from .inputs import constant

LOW_EVIDENCE_EVENTS = 100
# Weak priors. They matter only where the data say next to nothing, and keep the fit finite there.
SLOPE_PRECISION = 4.0
TERM_PRECISION = 0.01
MIN_SLOPE = 0.05


def logit(risks: np.ndarray) -> np.ndarray:
    bounded = risks.clip(1e-7, 1 - 1e-7)
    return np.log(bounded / (1 - bounded))


def logistic_regression(
    design: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    precision: np.ndarray | float,
    offset: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients under zero-mean normal priors, and their covariance."""
    prior = np.eye(design.shape[1]) * precision
    coefficients, information = np.zeros(design.shape[1]), prior
    for _ in range(100):
        risk = expit(design @ coefficients + offset)
        scores = weights * (labels - risk)
        information = (design.T * (weights * risk * (1 - risk))) @ design + prior
        step = np.linalg.solve(information, design.T @ scores - prior @ coefficients)
        # Newton's step overshoots when it moves any logit far.
        coefficients += step / max(1.0, np.abs(design @ step).max() / 4)
        if np.abs(step).max() < 1e-5:
            break
    return coefficients, np.linalg.inv(information)


@dataclass(frozen=True)
class Calibration:
    slopes: np.ndarray
    intercepts: np.ndarray
    arm_effects: dict[str, ArmEffects]

    @classmethod
    def identity(cls, outcomes: int, arm_effects: dict[str, ArmEffects]) -> Calibration:
        return cls(np.ones(outcomes), np.zeros(outcomes), arm_effects)


def calibrate(logits: np.ndarray, cohort: Cohort, features: Sequence[Feature]) -> Calibration:
    """Fits each outcome's slope, intercept and arms' terms to held-out logits."""
    outcomes = logits.shape[1]
    arms = {
        feature.name: _arm_flags(feature, values)
        for feature, values in zip(features, cohort.rows.T, strict=False)
        if feature.randomised
    }
    terms = np.column_stack([np.ones(len(cohort)), *arms.values()])
    slope = partial(_slope, logits, cohort, terms)
    slopes = np.array([slope([outcome]) for outcome in range(outcomes)])
    if (low_evidence := cohort.events < LOW_EVIDENCE_EVENTS).any():
        slopes[low_evidence] = slope(list(range(outcomes)))
    by_outcome = zip(cohort.labels.T, cohort.weights.T, (logits * slopes).T, strict=True)
    coefficients, covariances = zip(
        *(logistic_regression(terms, y, w, TERM_PRECISION, offset) for y, w, offset in by_outcome),
        strict=True,
    )
    coefficients = np.array(coefficients)
    covariances = np.array(covariances) * design_effects(cohort)[:, None, None]
    effects, start = {}, 1
    for name, flags in arms.items():
        own = slice(start, start := start + flags.shape[1])
        effects[name] = ArmEffects(
            np.pad(coefficients[:, own], ((0, 0), (1, 0))),
            np.pad(covariances[:, own, own], ((0, 0), (1, 0), (1, 0))),
            np.append(1 - flags.mean(axis=0).sum(), flags.mean(axis=0)).round(4),
        )
    return Calibration(slopes, coefficients[:, 0], effects)


def _arm_table(effects: ArmEffects) -> np.ndarray:
    """[arms + 1, outcomes]: each arm's term, and last that of the trial's arms together."""
    together = np.log(np.average(np.exp(effects.log_odds), axis=1, weights=effects.shares))
    return np.vstack([effects.log_odds.T, together])


def _arm_flags(feature: Feature, arms: np.ndarray) -> np.ndarray:
    flags = arms[:, None] == np.arange(len(feature.categories))
    if not flags.any(axis=0).all():
        empty = feature.categories[int(flags.any(axis=0).argmin())]
        raise AcsriskError(f"Too few patients are in arm {empty} of {feature.name}.")
    return flags[:, 1:]


def design_effects(cohort: Cohort) -> np.ndarray:
    """How much weights and repeated visits overstate the information in the labels, at most."""
    _, patients = np.unique(cohort.patients, return_inverse=True)
    totals = np.array([np.bincount(patients, weights) for weights in cohort.weights.T])
    return (totals**2).sum(axis=1) / totals.sum(axis=1).clip(1e-9)


def _slope(logits: np.ndarray, cohort: Cohort, terms: np.ndarray, outcomes: list[int]) -> float:
    """One slope for these outcomes together, each with its own intercept and arm terms."""
    stacked = logits[:, outcomes].T.ravel()
    design = np.column_stack([stacked, np.kron(np.eye(len(outcomes)), terms)])
    precision = np.append(SLOPE_PRECISION, np.full(design.shape[1] - 1, TERM_PRECISION))
    labels, weights = cohort.labels[:, outcomes].T.ravel(), cohort.weights[:, outcomes].T.ravel()
    change, _ = logistic_regression(design, labels, weights, precision, stacked)
    return max(1 + change[0], MIN_SLOPE)


def log_odds(risk: Tensor) -> Tensor:
    return risk.clamp(min=1e-7).log() - (1 - risk).clamp(min=1e-7).log()


class Calibrator(nn.Module):
    """The end of every graph: calibration, the arms' terms, and the order between outcomes."""

    def __init__(
        self, calibration: Calibration, features: Sequence[Feature], outcomes: Sequence[Outcome]
    ) -> None:
        super().__init__()
        self.slopes, self.intercepts = (
            constant(calibration.slopes),
            constant(calibration.intercepts),
        )
        randomised = [index for index, feature in enumerate(features) if feature.randomised]
        tables = [_arm_table(calibration.arm_effects[features[index].name]) for index in randomised]
        self.has_arms = bool(randomised)
        self.arm_columns = constant(randomised, torch.long)
        self.arm_offsets = constant(np.cumsum([0, *map(len, tables)])[:-1], torch.long)
        self.unknown_arms = constant([len(table) - 1 for table in tables])
        self.arm_terms = constant(np.concatenate([*tables, np.zeros((1, len(outcomes)))]))
        self.implies = constant(implications(outcomes))
        self.is_ordered = int(self.implies.sum()) > len(outcomes)
        self.parts = constant(
            [[row in parts for parts in simple_parts(outcomes)] for row in range(len(outcomes))]
        )

    def arm_logits(self, features: Tensor) -> Tensor:
        arms = features.index_select(1, self.arm_columns)
        arms = torch.where(arms.isnan(), self.unknown_arms, arms)
        return self.arm_terms[arms.long() + self.arm_offsets].sum(1)

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        logits = logits * self.slopes + self.intercepts
        if self.has_arms:
            logits = logits + self.arm_logits(features)
        # Not sigmoid(): ONNX Runtime approximates it, coarsely for small risks.
        risk = 1 / (1 + (-logits.clamp(-15, 15)).exp())
        if not self.is_ordered:
            return risk
        # A composite is at most the sum of its parts, and any outcome at least what implies it.
        risk = torch.minimum(risk, (risk.unsqueeze(-1) * self.parts).sum(1))
        return (risk.unsqueeze(-1) * self.implies).amax(1)


class RiskModel(nn.Module):
    """What a bundle's graph computes: `features` to `risk`."""

    def __init__(self, network: nn.Module, calibrator: nn.Module) -> None:
        super().__init__()
        self.network, self.calibrator = network, calibrator

    def forward(self, features: Tensor) -> Tensor:
        return self.calibrator(self.network(features), features)


def calibrated(
    calibrator: Callable[[Tensor, Tensor], Tensor], logits: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    inputs = (torch.as_tensor(array, dtype=torch.float32) for array in (logits, rows))
    return calibrator(*inputs).double().numpy()


def cross_calibrated(
    logits: np.ndarray,
    cohort: Cohort,
    folds: np.ndarray,
    features: Sequence[Feature],
    outcomes: Sequence[Outcome],
    fit: Callable[[np.ndarray], Calibration] | None = None,
) -> np.ndarray:
    """Each fold calibrated on the others, or the measured slope would be 1 by construction.

    `fit` gives the calibration for a choice of rows, in place of `calibrate`.
    """
    risks = np.empty_like(logits)
    for fold in np.unique(folds):
        own = folds == fold
        calibration = fit(~own) if fit else calibrate(logits[~own], cohort[~own], features)
        calibrator = Calibrator(calibration, features, outcomes)
        risks[own] = calibrated(calibrator, logits[own], cohort.rows[own])
    return risks
