"""Reduced precision, where the spec asks for it: an extra graph, if it changes risks little."""

import numpy as np
import onnx

from ..inference.runtime.devices import cpu_quota
from ..inference.runtime.engine import Engine
from ..patients.imputer import Imputer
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
from .graphs import extreme_patients, with_gaps
from .quantise import MIN_WIDTH, in_half_precision, in_int8, wide_products

_INVENTED_ROWS, _MEASURED_ROWS = 256, 5000


def reduce_precision(
    manifest: Manifest, weights: dict[str, bytes], precision: Precision, rows: np.ndarray
) -> tuple[bytes, PrecisionCheck]:
    if ONNX_FILE not in weights:
        raise BundleError(f"It has no {ONNX_FILE}.")
    faster = [file for file in (SHARED_PASS_FILE, FUSED_FILE) if file in weights]
    source = faster[0] if faster and precision.device == "cpu" else ONNX_FILE
    model, rng = onnx.load_from_string(weights[source]), np.random.default_rng(0)
    if not wide_products(model):
        raise BundleError(f"It would gain nothing: no transformer layer is {MIN_WIDTH} wide.")
    imputer = Imputer.of(manifest)
    if precision.type == "int8":
        invented = imputer.synthesise(_INVENTED_ROWS, rng)
        extremes = extreme_patients(manifest.spec.features, invented, _INVENTED_ROWS // 4, rng)
        shown = np.vstack([invented, extremes])
        content = measured = in_int8(model, with_gaps(shown, rng) if manifest.takes_gaps else shown)
    else:
        content, measured = (in_half_precision(model, precision.type, e) for e in (False, True))
    rows = rng.permutation(rows)[:_MEASURED_ROWS]
    rows = with_gaps(rows, rng) if manifest.takes_gaps else imputer.draw(rows, rng)
    full = Engine(manifest, source, weights[source], "cpu", cpu_quota()).risks(rows)
    reduced = Engine(manifest, REDUCED_FILE, measured, "cpu", cpu_quota()).risks(rows)
    change = float(np.abs(reduced - full).max())
    if change > precision.limit:
        raise BundleError(f"It changes a risk by {change:.2g}; the limit is {precision.limit:g}.")
    return content, PrecisionCheck(change, len(rows))
