"""How far ordinary retrains of the demos move risks and flags, which sets the `[release]` limits.

Usage: PYTHONPATH=tests python bench/retrains.py DATA. The trained bundles are kept in bench/.work.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
from helpers.demo_cohorts import FILES

import acsrisk
from acsrisk.evaluation.comparison import pair_up
from acsrisk.inference.model import Model
from acsrisk.schemas.spec import Spec, read_spec
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.reader import read_table
from acsrisk.workflows.building import train_into
from acsrisk.workflows.release import Terms

WORK = Path(__file__).with_name(".work") / "retrains"
# The version that the demo succeeds: its seed, and its share of the demo's rows.
PREDECESSORS = {"seed-1": (1, 1.0), "rows-75": (2, 0.75), "rows-50": (3, 0.5)}


def predecessor(label: str, spec: Spec, data: Path) -> Model:
    seed, share = PREDECESSORS[label]
    bundle = WORK / label / spec.name / "1"
    if not bundle.exists():
        rows = pd.read_csv(data, dtype=str, keep_default_na=False)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "part.csv")
            rows.sample(frac=share, random_state=seed).sort_index().to_csv(file, index=False)
            spec = replace(spec, training=replace(spec.training, seed=seed))
            train_into(WORK / label, spec, file, Terms(), lambda _: None)
    return acsrisk.load(bundle, "cpu")


def main(data: Path) -> None:
    print("| Model | Predecessor | Largest shift in mean risk | Most flips |\n|---|---|---|---|")
    for name, file in FILES.items():
        spec = read_spec(acsrisk.DEMO_MODELS.parent / "specs" / f"{name}.toml")
        cohort, _ = read_cohort(read_table(data / file), spec)
        new = acsrisk.load(acsrisk.DEMO_MODELS / name, "cpu").predictor
        for label in PREDECESSORS:
            pairs = pair_up(predecessor(label, spec, data / file).predictor, new, spec, cohort)
            shifted = max(pairs, key=lambda pair: abs(pair.risk_shift))
            flipped = max(pairs, key=lambda pair: pair.flips)
            print(
                f"| {name} | {label} | {shifted.risk_shift:+.1%} ({shifted.name}) "
                f"| {flipped.flips:.1%} ({flipped.name}) |"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
