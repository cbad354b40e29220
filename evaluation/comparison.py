"""How a new version differs from the default that it may replace."""

import math

import numpy as np

from ..inference.model import Model
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec
from ..store.versioning import Contract, breaking_changes

_COMPARED_PATIENTS = 2000


def _outcomes_by_patient(model: Model, spec: Spec, rows: np.ndarray) -> list[dict[str, dict]]:
    """Through the request path, by name, so that each version reads the patients its own way."""
    known = model.predictor.encoder.index
    patients = [
        {
            "features": {
                feature.name: feature.decode(value)
                for feature, value in zip(spec.features, row, strict=True)
                if feature.name in known and not math.isnan(value)
            },
            "units": {f.name: f.unit for f in spec.features if f.name in known},
        }
        for row in rows.tolist()
    ]
    results = model.predict_batch(patients)["results"]
    return [{o["name"]: o for o in result.get("outcomes", [])} for result in results]


def compare(old: Model, new: Model, spec: Spec, cohort: Cohort) -> list[str]:
    rows = np.random.default_rng(0).permutation(cohort.rows)[:_COMPARED_PATIENTS]
    before, after = (_outcomes_by_patient(model, spec, rows) for model in (old, new))
    manifests = old.predictor.manifest, new.predictor.manifest
    changes = breaking_changes(*map(Contract.of, manifests))
    lines = [
        f"Against version {old.version}: {'; '.join(changes) or 'nothing breaks its callers'}."
    ]
    for name in (outcome.name for outcome in spec.outcomes):
        pairs = [
            (a[name], b[name])
            for a, b in zip(before, after, strict=True)
            if name in a and name in b
        ]
        if not pairs:
            lines.append(f"  {name}: no patient can be scored by both.")
            continue
        moves = [abs(b["risk"] - a["risk"]) for a, b in pairs]
        flips = np.array([b["highRisk"] - a["highRisk"] for a, b in pairs])
        aucs = [
            m.auc.value for manifest in manifests for m in manifest.metrics if m.outcome == name
        ]
        lines.append(
            f"  {name}: highRisk flips for {np.mean(flips != 0):.1%} of {len(pairs)} patients "
            f"({np.mean(flips > 0):.1%} to high, {np.mean(flips < 0):.1%} to low); risk moves by "
            f"{np.mean(moves):.3f} on average and {max(moves):.3f} at most"
            + (f"; AUC {aucs[0]:.3f} to {aucs[1]:.3f}." if len(aucs) == 2 else ".")
        )
    return lines
