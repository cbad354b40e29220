"""Reduced precision, where the spec asks for it: an extra graph, if it changes risks little."""

import dataclasses

import numpy as np
import onnx

from ..inference.devices import cpu_quota
from ..inference.engine import Engine, EngineError
from ..schemas.cohort import Cohort
from ..schemas.manifest import (
    FUSED_FILE,
    ONNX_FILE,
    REDUCED_FILE,
    SHARED_PASS_FILE,
    BundleError,
    Manifest,
    PrecisionCheck,
)
from ..schemas.settings import Precision
from ..schemas.spec import Spec
from .graphs import Candidate, extreme_patients
from .narrowing import MIN_WIDTH, in_half_precision, in_int8, wide_products

_INVENTED_ROWS, _MEASURED_ROWS = 256, 5000
DECLINED = "Published at full precision"


def with_reduced_precision(candidate: Candidate, spec: Spec, cohort: Cohort) -> Candidate:
    """`cohort` holds the features of `spec`. A graph that fails is left out, with a note."""
    manifest, precision = candidate.manifest, candidate.manifest.spec.precision
    if precision is None:
        return candidate
    names = [feature.name for feature in spec.features]
    rows = cohort.rows[:, [names.index(feature.name) for feature in manifest.spec.features]]
    notes = tuple(note for note in manifest.notes if not note.startswith(DECLINED))
    try:
        content, check = _reduce(manifest, candidate.weights, precision, rows)
    except (BundleError, EngineError) as error:
        notes = (*notes, f"{DECLINED}, not in {precision.type}. {error}")
        manifest = dataclasses.replace(manifest, precision_check=None, notes=notes)
        return dataclasses.replace(candidate, manifest=manifest)
    manifest = dataclasses.replace(manifest, precision_check=check, notes=notes)
    return Candidate(manifest, candidate.weights | {REDUCED_FILE: content}, candidate.study)


def _reduce(
    manifest: Manifest, weights: dict[str, bytes], precision: Precision, rows: np.ndarray
) -> tuple[bytes, PrecisionCheck]:
    if ONNX_FILE not in weights:
        raise BundleError(f"It has no {ONNX_FILE}.")
    faster = [file for file in (SHARED_PASS_FILE, FUSED_FILE) if file in weights]
    source = faster[0] if faster and precision.device == "cpu" else ONNX_FILE
    model, rng = onnx.load_from_string(weights[source]), np.random.default_rng(0)
    if not wide_products(model):
        raise BundleError(f"It would gain nothing: no transformer layer is {MIN_WIDTH} wide.")
    if precision.type == "int8":
        invented = manifest.imputer.synthesise(_INVENTED_ROWS, rng)
        extremes = extreme_patients(manifest.spec.features, invented, _INVENTED_ROWS // 4, rng)
        content = measured = in_int8(model, np.vstack([invented, extremes]))
    else:
        content, measured = (in_half_precision(model, precision.type, e) for e in (False, True))
    rows = manifest.imputer.fill(rng.permutation(rows)[:_MEASURED_ROWS])
    full = Engine(manifest, source, weights[source], "cpu", cpu_quota()).risks(rows)
    reduced = Engine(manifest, REDUCED_FILE, measured, "cpu", cpu_quota()).risks(rows)
    change = float(np.abs(reduced - full).max())
    if change > precision.limit:
        raise BundleError(f"It changes a risk by {change:.2g}; the limit is {precision.limit:g}.")
    return content, PrecisionCheck(change, len(rows))
