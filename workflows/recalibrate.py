"""`acsrisk validate --recalibrate`: a bundle with a new slope and intercept for each outcome."""

import dataclasses

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ..evaluation.explanations import Explainer
from ..evaluation.findings import Entry, Study
from ..evaluation.metrics import RESAMPLES, measure, thresholds_for
from ..export.graphs import verify_weights
from ..export.onnx_parts import followed_by
from ..inference.predictor import Predictor
from ..inference.runtime import torchscript
from ..inference.runtime.devices import Runtime
from ..inference.runtime.selection import open_engine
from ..models.calibration import (
    Calibration,
    Calibrator,
    calibrate,
    calibrated,
    cross_calibrated,
    log_odds,
)
from ..models.splits import assign_folds
from ..schemas.cohort import Cohort
from ..schemas.manifest import REDUCED_FILE, TORCHSCRIPT_FILE
from ..schemas.requests import Limits
from ..store.bundle import Bundle
from .candidate import Candidate
from .manifest import risk_quantiles


class _Correction(nn.Module):
    """A randomised arm's term is taken out first and put back unchanged: it is the trial's."""

    def __init__(self, calibrator: Calibrator) -> None:
        super().__init__()
        self.calibrator = calibrator

    def logits(self, risk: Tensor, features: Tensor) -> Tensor:
        logits = log_odds(risk)
        return logits - self.calibrator.arm_logits(features) if self.calibrator.has_arms else logits

    def forward(self, risk: Tensor, features: Tensor) -> Tensor:
        return self.calibrator(self.logits(risk, features), features)


class _Corrected(nn.Module):
    def __init__(self, model: nn.Module, correction: _Correction) -> None:
        super().__init__()
        self.model, self.correction = model, correction

    def forward(self, features: Tensor) -> Tensor:
        return self.correction(self.model(features), features)


def recalibrate(bundle: Bundle, cohort: Cohort) -> Candidate:
    old, spec = bundle.manifest, bundle.manifest.spec
    # The graph of reduced precision is made and measured anew on release.
    full = {name: content for name, content in bundle.weights.items() if name != REDUCED_FILE}
    engine = open_engine(old, full, Runtime("cpu"))
    predictor = Predictor(old, engine, Limits())
    imputer = predictor.encoder.imputer
    filled = imputer.draw(cohort.rows, np.random.default_rng(spec.training.seed))

    def correction_by(calibration: Calibration) -> _Correction:
        return _Correction(Calibrator(calibration, spec.features, spec.outcomes))

    unchanged = correction_by(Calibration.identity(len(spec.outcomes), old.arm_effects))
    logits = calibrated(unchanged.logits, predictor.risks(cohort.rows), cohort.rows)
    correction = correction_by(calibrate(logits, cohort, spec.features, old.arm_effects))

    def risks(rows: np.ndarray) -> np.ndarray:
        return calibrated(correction, engine.risks(rows), rows)

    folds = assign_folds(cohort, spec.training.folds, np.random.default_rng(spec.training.seed))
    held_out = cross_calibrated(
        logits, cohort, folds, spec.features, spec.outcomes, old.arm_effects
    )
    thresholds = thresholds_for(held_out, cohort, spec)
    method = (
        f"The {len(cohort)} rows it was recalibrated on, in {spec.training.folds} folds, each "
        f"calibrated on the others. 95% intervals from {RESAMPLES} resamples of patients."
    )
    manifest = dataclasses.replace(
        old,
        thresholds=thresholds,
        metrics=measure(held_out, cohort, spec.outcomes, thresholds),
        metrics_method=method,
        risk_quantiles=risk_quantiles(held_out),
        check_risks=risks(old.check_patients).round(8),
        provenance=old.provenance | {"recalibratedFrom": bundle.digest},
    )
    features, risk = (
        torch.tensor(a[:3], dtype=torch.float32) for a in (old.check_patients, old.check_risks)
    )
    step = torchscript.to_onnx(correction, {"raw": risk, "features": features})
    weights = {
        name: torchscript.to_torchscript(
            _Corrected(torchscript.load(content), correction), features
        )
        if name == TORCHSCRIPT_FILE
        else followed_by(onnx.load_from_string(content), step).SerializeToString()
        for name, content in full.items()
    }
    verify_weights(manifest, weights, risks, filled)
    entries = [Entry(spec.name, held_out[None], thresholds[None])]
    explainer = Explainer(risks, spec.features, imputer, filled)
    study = Study("Recalibration", method, spec, cohort, entries, explainer, [0], old.notes)
    return Candidate(manifest, weights, study)
