"""`acsrisk train`: from a cohort to verified weights and their manifest."""

from functools import partial
from statistics import median_high

import numpy as np
import torch
from tqdm import tqdm

from ..evaluation.cross_validation import cross_validate
from ..evaluation.explanations import Explainer
from ..evaluation.findings import Entry, Study
from ..evaluation.metrics import RESAMPLES, measure, thresholds_for
from ..export.graphs import export_weights, verify_weights
from ..models.calibration import Calibrator, RiskModel, calibrate, cross_calibrated
from ..models.training import fit, run, training_device
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec
from .candidate import Candidate
from .manifest import build_manifest


def train(spec: Spec, cohort: Cohort, notes: list[str]) -> Candidate:
    settings = spec.training
    cohort.check_enough_events(spec, "the cohort")
    label = f"Training on {training_device().type}"
    with tqdm(total=settings.folds + 1, desc=label, unit="network", smoothing=0) as bar:
        held_out = cross_validate(spec, cohort, bar.update)
        held_out.cohort.check_enough_events(spec, "the rows complete enough to use")
        # Trained as long as the folds were, so that their calibration fits its logits too.
        epochs = median_high(fold.best_epoch for fold in held_out.fits)
        final = fit(spec, cohort, settings.seed, epochs)
        bar.update()

    preparation, rng = final.preparation, np.random.default_rng(settings.seed)
    calibration = calibrate(held_out.logits, held_out.cohort, spec.features)
    calibrator = Calibrator(calibration, preparation.features, spec.outcomes)
    risks = partial(run, RiskModel(final.network, calibrator).eval())
    held_out_risks = cross_calibrated(
        held_out.logits, held_out.cohort, held_out.folds, spec.features, spec.outcomes
    )
    thresholds = thresholds_for(held_out_risks, held_out.cohort, spec)
    rows = preparation.draw(cohort.rows[preparation.usable(cohort.rows)], rng)
    if not final.network.tokenizer.token_features:
        notes = [*notes, "No feature is categorical, so this network is its MLP head alone."]
    manifest = build_manifest(
        spec,
        preparation.features,
        preparation.imputer,
        risks,
        rows,
        [*notes, *preparation.notes],
        {
            "architecture": spec.network.architecture,
            "torch": str(torch.__version__),
            "trainingRows": str(len(rows)),
            "epochs": str(epochs),
        },
        thresholds=thresholds,
        metrics=measure(held_out_risks, held_out.cohort, spec.outcomes, thresholds),
        metrics_method=(
            f"Pooled out-of-fold predictions ({settings.folds} folds by patient, seed "
            f"{settings.seed}), each fold calibrated on the others, gaps filled at random. "
            f"95% intervals from {RESAMPLES} resamples of patients."
        ),
        arm_effects=calibration.arm_effects,
        shared_pass_features=tuple(final.network.shared_pass_features),
    )
    weights = export_weights(final.network, calibrator, manifest.check_patients)
    verify_weights(manifest, weights, risks, rows)
    entry = Entry(spec.network.architecture, held_out_risks[None], thresholds[None], held_out.fits)
    explainer = Explainer(risks, preparation.features, preparation.imputer, rows)
    study = Study(
        "Training report",
        manifest.metrics_method,
        spec,
        held_out.cohort,
        [entry],
        explainer,
        [0],
        manifest.notes,
    )
    return Candidate(manifest, weights, study)
