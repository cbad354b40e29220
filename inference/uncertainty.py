"""How far a patient's risk could move if everything were measured, and what to measure first."""

import numpy as np

from ..patients.imputer import Imputer
from .predictor import Json, Predictor

DRAWS = 256
_RIDGE = 1.0
# Among this many draws, weaker correlations are mostly chance.
_LEAST_CORRELATION = 0.15


def risk_range(drawn_risks: np.ndarray, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 10th and 90th percentiles over the first axis, widened to hold the expected `risk`.

    A rare but grave possibility can lift the mean above the 90th percentile.
    """
    low, high = np.quantile(drawn_risks, [0.1, 0.9], axis=0, method="hazen")
    return np.minimum(low, risk), np.maximum(high, risk)


def uncertainty(predictor: Predictor, request: Json) -> Json:
    patient, imputer = predictor.patient(request), predictor.encoder.imputer
    outcome = predictor.outcome_index(request["outcome"]) if "outcome" in request else 0
    risk = predictor.risks(patient.row[None])[0]
    gaps = np.flatnonzero(np.isnan(patient.row))
    drawn_risks, shares = risk[None], np.empty(0)
    if len(gaps):
        drawn = imputer.completions(patient.row[None], DRAWS)[0]
        drawn_risks = predictor.risks(drawn)
        shares = narrowing_shares(imputer, drawn, drawn_risks[:, outcome])[gaps]
        shares = shares / shares.sum()
    low, high = risk_range(drawn_risks, risk)
    chances = (drawn_risks >= predictor.thresholds).mean(axis=0)

    answer = predictor.answers.of_patient(patient, risk)
    for index, line in enumerate(answer["outcomes"]):
        line["low"], line["high"] = low.item(index), high.item(index)
        line["chanceHighRisk"] = chances.item(index)
    answer["measureNext"] = [
        {"feature": predictor.spec.features[gaps[rank]].name, "share": shares.item(rank)}
        for rank in np.argsort(-shares, kind="stable").tolist()
    ]
    return answer


def narrowing_shares(imputer: Imputer, drawn: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """For each feature, how much of the spread of one patient's drawn risks it accounts for.

    That is its own effect, and the effects of the other gaps as far as it foretells them.
    """
    # Draws far outside the range do not widen it, so they count only as being outside.
    low, high = np.quantile(risks, [0.05, 0.95])
    risks = risks.clip(low, high).clip(1e-7, 1 - 1e-7)
    logits = np.log(risks / (1 - risks))
    design = imputer.design.of(drawn)
    varies = np.ptp(design, axis=0) > 0
    design, owners = design[:, varies], imputer.design.feature_of_column[varies]
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    gram, identity = design.T @ design, np.eye(len(owners))
    effects = np.linalg.solve(gram + _RIDGE * identity, design.T @ (logits - logits.mean()))

    correlations, same_feature = gram / len(design), owners[:, None] == owners
    credible = same_feature | (np.abs(correlations) > _LEAST_CORRELATION)
    covariances = (correlations * credible) @ effects
    alone = np.linalg.solve(correlations * same_feature + 1e-3 * identity, covariances)
    explained = np.bincount(owners, alone * covariances, minlength=drawn.shape[1])
    return explained.clip(1e-12)
