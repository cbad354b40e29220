"""Real patients from the demo cohorts."""

from pathlib import Path
from typing import Any

import numpy as np

from acsrisk.inference.model import Model
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.reader import read_table

FILES = {
    "acs-mace": "uci_mi/mi_complications.csv",
    "stemi-30d": "gusto/gusto.csv",
    "chd-horizon": "nhanes_chd/nhanes_chd.csv",
}


def real_patients(model: Model, data: Path, count: int, seed: int) -> list[dict[str, Any]]:
    """Random patients whom the model accepts, as `features` objects with their gaps."""
    spec = model.predictor.spec
    cohort, _ = read_cohort(read_table(data / FILES[model.name]), spec)
    patients = []
    for row in np.random.default_rng(seed).permutation(cohort.rows):
        if not model.predictor.encoder.refusals(row[None]):
            measured = zip(spec.features, row, strict=True)
            patients.append({f.name: f.decode(value) for f, value in measured if value == value})
        if len(patients) == count:
            break
    return patients
