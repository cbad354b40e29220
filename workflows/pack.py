"""`acsrisk pack`: from weights trained elsewhere to verified weights and their manifest."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..evaluation.metrics import RESAMPLES, measure, thresholds_for
from ..export.adapters import Inputs, Outputs
from ..export.directions import verify_directions
from ..export.foreign import open_foreign, torchscript_to_onnx
from ..export.graphs import Risks, extreme_patients, verify_weights
from ..inference.averaging import MOST_DRAWS, averaged
from ..models.calibration import (
    Calibration,
    Calibrator,
    calibrate,
    calibrated,
    cross_calibrated,
    logit,
    sigmoid,
)
from ..models.preparation import keep_everything
from ..models.splits import assign_folds
from ..patients.imputer import Imputer
from ..patients.rules import without_contradictions
from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError, gist
from ..schemas.foreign import ForeignWeights
from ..schemas.manifest import ONNX_FILE, RISK_TOLERANCE, TORCHSCRIPT_FILE
from ..schemas.spec import Spec
from .candidate import Candidate
from .manifest import build_manifest

_MIN_CHECKED_ROWS = 20
_OWN_PREDICTION_TOLERANCE = 1e-4


def pack(
    weights: Path | nn.Module,
    spec: Spec,
    cohort: Cohort,
    own_predictions: np.ndarray,
    held_out: np.ndarray,
    notes: list[str],
) -> Candidate:
    layout, rng = spec.weights or ForeignWeights(), np.random.default_rng(spec.training.seed)
    spec, notes = _without_tangled_arms(spec, layout, notes)
    cohort, contradictions = without_contradictions(spec, cohort)
    notes = [*notes, *contradictions]
    preparation = keep_everything(spec, (cohort if held_out.all() else cohort[~held_out]).rows, rng)
    invented = preparation.imputer.synthesise(64, rng)
    foreign = open_foreign(weights, Inputs(spec, layout), invented[:3])
    with _running(
        "The weights do not run on the input that the spec describes, three rows at once"
    ):
        width = foreign.function(None)(invented[:3]).size // 3
    with _running("The weights do not run at every batch size; export them with a free batch axis"):
        logits = foreign.function(Outputs(width, spec, layout.output, None))
        _check_own_predictions(logits, cohort, own_predictions, layout)
        _check_batch_independence(
            logits, invented, extreme_patients(spec.features, invented, 64, rng)
        )

    usable = preparation.usable(cohort.rows)
    cohort, held_out = cohort[usable], held_out[usable]
    expected_logits = partial(_expected_logits, logits, preparation.imputer)
    calibration, measured = _calibration(spec, expected_logits, cohort, held_out, rng)
    filled = preparation.draw(cohort.rows, rng)
    outputs = Outputs(
        width, spec, layout.output, Calibrator(calibration, spec.features, spec.outcomes)
    )
    risks = foreign.function(outputs)
    with _running("The weights cannot be traced"):
        files = foreign.files(outputs)
    manifest = build_manifest(
        spec,
        spec.features,
        preparation.imputer,
        risks,
        filled,
        notes,
        {"architecture": "trained elsewhere"},
        arm_effects=calibration.arm_effects,
        clips=False,
        **measured,
    )
    verify_weights(manifest, files, risks, filled)
    verify_directions(spec.features, preparation.imputer.distributions, risks, filled)
    if ONNX_FILE not in files:
        try:
            converted = {ONNX_FILE: torchscript_to_onnx(files[TORCHSCRIPT_FILE], invented[:3])}
            verify_weights(manifest, converted, risks, filled)
            files |= converted
        except Exception as error:  # The exporter's errors share no base class.
            note = (
                f"It could not be converted to ONNX ({gist(error)}), so serving it needs the "
                "torch extra, and TorchScript ends with torch 2.15."
            )
            manifest = dataclasses.replace(manifest, notes=(*manifest.notes, note))
    return Candidate(manifest, files, None)


def _expected_logits(logits: Risks, imputer: Imputer, rows: np.ndarray) -> np.ndarray:
    """The logits of each row's mean risks over draws of its gaps."""
    has_gaps = np.isnan(rows).any(axis=1)
    counts = np.where(has_gaps, MOST_DRAWS, 1)
    return logit(averaged(lambda drawn: sigmoid(logits(drawn)), imputer, rows, counts))


@contextmanager
def _running(what_went_wrong: str) -> Iterator[None]:
    try:
        yield
    except AcsriskError:
        raise
    except Exception as error:  # Whatever someone else's code raises.
        raise AcsriskError(f"{what_went_wrong}: {gist(error)}") from error


def _without_tangled_arms(
    spec: Spec, layout: ForeignWeights, notes: list[str]
) -> tuple[Spec, list[str]]:
    """An arm that the weights take as input interacts freely, so its effect is not the trial's."""
    taken = {name for tensor in layout.tensors(spec.features) for name in tensor.features}
    tangled = [f.name for f in spec.features if f.randomised and f.name in taken]
    if not tangled:
        return spec, notes
    fixed = dict.fromkeys(("randomised", "modifiable"), False)
    features = tuple(
        dataclasses.replace(f, **fixed) if f.name in tangled else f for f in spec.features
    )
    offers = tuple(offer for offer in spec.interventions if not set(offer.changed) & set(tangled))
    note = (
        f"{', '.join(tangled)} is not offered for scenarios: the weights take it as an input. "
        "Leave it out of them, and its effect is estimated from the held-out rows."
    )
    return spec.offering(features, offers), [*notes, note]


def _check_own_predictions(
    logits: Risks, cohort: Cohort, own: np.ndarray, layout: ForeignWeights
) -> None:
    """Only complete rows: the owner filled gaps their own way."""
    checked = ~np.isnan(cohort.rows).any(axis=1) & ~np.isnan(own).any(axis=1)
    if checked.sum() < _MIN_CHECKED_ROWS:
        raise AcsriskError(
            f"{checked.sum()} rows have every feature and your prediction; checking the weights "
            f"needs {_MIN_CHECKED_ROWS}."
        )
    own = own[checked]
    decimals = next((d for d in range(8) if np.allclose(own, own.round(d), 0, 1e-12)), 8)
    if decimals < 3:
        raise AcsriskError("Your predictions need three decimals or more to check the weights by.")
    ours = sigmoid(logits(cohort.rows[checked]))
    gaps = np.nan_to_num(np.abs(ours - own), nan=1)
    if (wrong := gaps > _OWN_PREDICTION_TOLERANCE + 0.5 * 10.0**-decimals).any():
        row, outcome = np.unravel_index(gaps.argmax(), gaps.shape)
        raise AcsriskError(
            f"The weights do not reproduce {layout.predictions[outcome]} for "
            f"{wrong.any(axis=1).sum()} of {len(own)} rows. On line {cohort.lines[checked][row]} "
            f"they give {ours[row, outcome]:.4f}, and the file has {own[row, outcome]:.4f}. Check "
            "order, centre, scale, encoding and output under [weights], and that they were "
            "exported in evaluation mode."
        )


def _check_batch_independence(logits: Risks, invented: np.ndarray, extremes: np.ndarray) -> None:
    patients = invented[:16]
    alone = np.vstack([logits(patient[None]) for patient in patients])
    for neighbours in (invented, extremes):
        together = logits(np.vstack([neighbours, patients]))[-len(patients) :]
        gap = np.abs(np.tanh(together / 2) - np.tanh(alone / 2)).max() / 2
        if not gap <= RISK_TOLERANCE:
            raise AcsriskError(
                f"A patient's risk changes by {gap:.2g} with the others in the batch. Batch "
                "statistics, dropout and dynamic int8 quantisation all cause that."
            )


def _calibration(
    spec: Spec, logits: Risks, cohort: Cohort, held_out: np.ndarray, rng: np.random.Generator
) -> tuple[Calibration, dict[str, Any]]:
    """Fitted and measured on held-out rows. With none, the owner's probabilities stand."""
    if not held_out.any():
        if any(feature.randomised for feature in spec.features):
            raise AcsriskError("A randomised feature's effect needs rows marked as held out.")
        unchanged = Calibration.identity(len(spec.outcomes), {})
        calibrator = Calibrator(unchanged, spec.features, spec.outcomes)
        risks = calibrated(calibrator, logits(cohort.rows), cohort.rows)
        if any(outcome.threshold is None for outcome in spec.outcomes):
            cohort.check_enough_events(spec, "the file")
        return unchanged, {
            "thresholds": thresholds_for(risks, cohort, spec),
            "metrics": (),
            "metrics_method": "Not measured or calibrated: no rows were marked as held out. A "
            "threshold that the spec does not state comes from rows the weights may have seen.",
        }
    if np.intersect1d(cohort.patients[held_out], cohort.patients[~held_out]).size:
        raise AcsriskError("Some patients have both held-out rows and other rows.")
    cohort = cohort[held_out]
    cohort.check_enough_events(spec, "the held-out rows")
    scores = logits(cohort.rows)
    risks = cross_calibrated(
        scores, cohort, assign_folds(cohort, spec.training.folds, rng), spec.features, spec.outcomes
    )
    thresholds = thresholds_for(risks, cohort, spec)
    return calibrate(scores, cohort, spec.features), {
        "thresholds": thresholds,
        "metrics": measure(risks, cohort, spec.outcomes, thresholds),
        "metrics_method": f"The rows marked as held out, in {spec.training.folds} folds, each "
        f"calibrated on the others. 95% intervals from {RESAMPLES} resamples of patients.",
    }
