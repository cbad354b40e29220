"""`acsrisk train`: from a cohort to verified weights and their manifest."""

from dataclasses import dataclass
from functools import partial
from statistics import median_high

import numpy as np
import torch
from tqdm import tqdm

from ..evaluation.cross_validation import cross_validate
from ..evaluation.metrics import RESAMPLES, measure, thresholds_for
from ..inference.devices import cpu_quota
from ..models.calibration import Calibrator, RiskModel, calibrate
from ..models.training import fit, run, training_device
from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError
from ..schemas.manifest import Manifest
from ..schemas.spec import Spec
from .graphs import export_weights, verify_weights
from .manifest import build_manifest, extreme_patients

MIN_EVENTS = 10


@dataclass(frozen=True)
class Candidate:
    """A verified model, ready to publish."""

    manifest: Manifest
    weights: dict[str, bytes]


def check_enough_events(spec: Spec, cohort: Cohort, rows: str = "the cohort") -> None:
    spared = (cohort.weights * (1 - cohort.labels) > 0).sum(axis=0)
    least = max(MIN_EVENTS, spec.training.folds)
    for outcome, events, others in zip(spec.outcomes, cohort.events, spared, strict=True):
        if min(events, others) < least:
            raise AcsriskError(
                f"Outcome {outcome.name} has {events} patients with the event and {others} without "
                f"in {rows}; it needs at least {least} of each."
            )


def train(spec: Spec, cohort: Cohort, notes: list[str]) -> Candidate:
    settings = spec.training
    check_enough_events(spec, cohort)
    torch.set_num_threads(min(torch.get_num_threads(), cpu_quota()))
    label = f"Training on {training_device().type}"
    with tqdm(
        total=settings.folds + 1, desc=label, unit="network", mininterval=1, miniters=0, smoothing=0
    ) as bar:

        def on_epoch(network: int) -> None:
            bar.update(network - bar.n)

        held_out = cross_validate(spec, cohort, on_epoch)
        check_enough_events(spec, held_out.cohort, "the rows complete enough to use")
        # Trained as long as the folds were, so that their calibration fits its logits too.
        epochs = median_high(held_out.epochs)
        final = fit(spec, cohort, settings.seed, epochs, partial(on_epoch, settings.folds))
        on_epoch(settings.folds + 1)

    preparation, rng = final.preparation, np.random.default_rng(settings.seed)
    calibration = calibrate(held_out.logits, held_out.cohort, spec.features)
    calibrator = Calibrator(calibration, preparation.features, spec.outcomes)
    risks = partial(run, RiskModel(final.network, calibrator).eval())
    held_out_risks = held_out.risks(spec)
    thresholds = thresholds_for(held_out_risks, held_out.cohort, settings.target_sensitivity)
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
    extremes = extreme_patients(preparation.features, manifest.reference_patients, 200, rng)
    verify_weights(manifest, weights, risks, rng.permutation(np.vstack([rows[:800], extremes])))
    return Candidate(manifest, weights)
