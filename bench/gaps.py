"""How right the demos are for partly filled forms, out of fold. About 12 minutes on 2 cores.

    PYTHONPATH=tests python bench/gaps.py DATA [--models NAME ...] [--by-draws STORE]

With --by-draws, it measures instead the bundles in STORE, such as the demos of format 1.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from helpers.demo_cohorts import FILES

import acsrisk
from acsrisk.evaluation.card_figures import complete_patients, range_coverage, ranges
from acsrisk.evaluation.cross_validation import FoldModel, OutOfFold, fit_with_folds
from acsrisk.evaluation.levels import check_levels
from acsrisk.evaluation.partial_forms import HALF_HIDDEN, hidden_parts, measure_form
from acsrisk.export.directions import largest_breaks
from acsrisk.export.graphs import export_weights
from acsrisk.inference.averaging import averaged
from acsrisk.inference.predictor import Predictor
from acsrisk.inference.runtime.devices import cpu_quota
from acsrisk.inference.runtime.engine import Engine
from acsrisk.inference.uncertainty import DRAWS, narrowing_shares
from acsrisk.patients.rules import without_contradictions
from acsrisk.schemas.cohort import Cohort
from acsrisk.schemas.manifest import ONNX_FILE, Manifest
from acsrisk.schemas.spec import Spec, read_spec
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.reader import read_table

PATIENTS = 1000


@dataclass(frozen=True)
class ExportedFold(FoldModel):
    """A fold's model through the service's engine, which is several times as fast as PyTorch."""

    demo: Manifest

    @cached_property
    def engine(self) -> Engine:
        invented = self.preparation.imputer.synthesise(4, np.random.default_rng(0))
        content = export_weights(self.model.network, self.model.calibrator, invented)[ONNX_FILE]
        manifest = replace(self.demo)
        # A fold may keep other features than the demo does, so the manifest's own checks are off.
        vars(manifest).update(check_patients=invented, check_risks=super().risks(invented))
        return Engine(manifest, ONNX_FILE, content, "cpu", cpu_quota())

    def risks(self, rows: np.ndarray) -> np.ndarray:
        return self.engine.risks(rows)

    def by_draws(self, rows: np.ndarray) -> np.ndarray:
        counts = np.where(np.isnan(rows).any(axis=1), DRAWS, 1)
        return averaged(self.risks, self.preparation.imputer, rows, counts)


def _figures(values: object, style: str) -> str:
    return " ".join(format(value, style) for value in np.ravel(values))


def _cohort(spec: Spec, data: Path) -> Cohort:
    return without_contradictions(spec, read_cohort(read_table(data / FILES[spec.name]), spec)[0])[
        0
    ]


def forms(held_out: OutOfFold, hidden: dict[str, np.ndarray]) -> None:
    cohort, full = held_out.cohort, held_out.risks(held_out.cohort.rows)
    print(
        "  Whole form, AUC:", _figures([f.auc for f in measure_form("", full, full, cohort)], ".4f")
    )
    # The cohort's own gaps are drawn too, so the two can differ with nothing hidden.
    for form, own in ({"Nothing hidden": False} | hidden).items():
        rows = np.where(own, np.nan, cohort.rows)
        one_pass = measure_form(form, held_out.risks(rows), full, cohort)
        drawn = held_out.by_fold(ExportedFold.by_draws, rows, held_out.folds)
        leads = [
            a.auc - b.auc
            for a, b in zip(one_pass, measure_form(form, drawn, full, cohort), strict=True)
        ]
        print(
            f"  {form}: mean risk ratio {_figures([f.mean_risk_ratio for f in one_pass], '.2f')}; "
            f"AUC less that of {DRAWS} draws {_figures(leads, '+.4f')}",
            flush=True,
        )


def narrowing(
    held_out: OutOfFold, patients: np.ndarray, hidden: np.ndarray, importances: np.ndarray
) -> None:
    """The first outcome's range as it is, and after measuring one feature."""
    widths = []
    for patient in patients:
        model = held_out.models[held_out.folds[patient]]
        kept, imputer = model.preparation.kept, model.preparation.imputer
        whole, gaps = held_out.cohort.rows[patient, kept], hidden[patient, kept]
        rows = np.tile(np.where(gaps, np.nan, whole), (3, 1))
        drawn = imputer.completions(rows[:1], DRAWS)[0]
        advised = (narrowing_shares(imputer, drawn, model.risks(drawn)[:, 0]) * gaps).argmax()
        most_important = (importances[kept] * gaps).argmax()
        rows[1, advised], rows[2, most_important] = whole[advised], whole[most_important]
        widths.append(np.ptp(ranges(model, rows, DRAWS)[:, :, 0], axis=1))
    before, advised, important = 100 * np.mean(widths, axis=0)
    print(
        f"  Mean width of the range, in points: {before:.2f}; after the first of measureNext "
        f"{advised:.2f}; after the most important {important:.2f}"
    )


def levels(held_out: OutOfFold, spec: Spec, importances: np.ndarray) -> None:
    cohort, risks = held_out.cohort, held_out.risks(held_out.cohort.rows)
    checks = check_levels(risks, cohort, spec.features, importances)
    worst = [max(check.largest_deviation for check in own) for own in checks]
    print(f"  Worst level: {_figures(worst, '.2f')}; chance allows {checks[0][0].chance_limit}")
    young = cohort.rows[:, [feature.name for feature in spec.features].index("age")] < 70
    print(
        f"  Events under 70: predicted {_figures(risks[young].sum(axis=0), '.1f')}; "
        f"observed {_figures(cohort.labels[young].sum(axis=0), '.0f')}"
    )


def directions(demo: Predictor, data: Path) -> None:
    rows = np.random.default_rng(1).permutation(_cohort(demo.spec, data).rows)[:PATIENTS]
    breaks = largest_breaks(
        demo.spec.features, demo.manifest.imputer.distributions, demo.risks, rows
    )
    print(f"  Largest break of {len(breaks)} directions: {100 * max(breaks.values()):.5f} points")


def out_of_fold(name: str, data: Path) -> None:
    demo = acsrisk.load(acsrisk.DEMO_MODELS / name, "cpu").predictor
    spec = read_spec(acsrisk.DEMO_MODELS.parent / "specs" / f"{name}.toml")
    _, held_out = fit_with_folds(spec, _cohort(spec, data))
    exported = [ExportedFold(m.preparation, m.model, demo.manifest) for m in held_out.models]
    held_out = replace(held_out, models=exported)
    by_name = dict(zip(demo.encoder.index, demo.manifest.importances, strict=True))
    importances = np.array([by_name.get(feature.name, 0) for feature in spec.features])
    hidden = hidden_parts(spec.features, importances, len(held_out.cohort))
    patients = complete_patients(held_out)[:PATIENTS]

    print(f"{name}: {', '.join(outcome.name for outcome in spec.outcomes)}")
    levels(held_out, spec, importances)
    directions(demo, data)
    coverage = range_coverage(held_out, patients, hidden[HALF_HIDDEN], DRAWS)
    print(f"  The range's coverage of {len(patients)} patients: {_figures(coverage, '.1%')}")
    narrowing(held_out, patients, hidden[HALF_HIDDEN], importances)
    forms(held_out, hidden)


def by_draws(folder: Path, data: Path) -> None:
    """On up to 4,000 of the patients that it was trained on: its folds' networks are gone."""
    stored = acsrisk.load(folder, "cpu").predictor
    rows = np.random.default_rng(0).permutation(_cohort(stored.spec, data).rows)[: 4 * PATIENTS]
    full = stored.risks(rows).mean(axis=0)
    print(f"{folder.name}: {', '.join(outcome.name for outcome in stored.spec.outcomes)}")
    hidden = hidden_parts(stored.spec.features, stored.manifest.importances, len(rows))
    for form, own in hidden.items():
        ratios = stored.risks(np.where(own, np.nan, rows)).mean(axis=0) / full
        print(f"  {form}: mean risk ratio {_figures(ratios, '.3f')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--by-draws", type=Path, metavar="STORE")
    arguments = parser.parse_args()
    for name in arguments.models:
        if arguments.by_draws:
            by_draws(arguments.by_draws / name, arguments.data)
        else:
            out_of_fold(name, arguments.data)


if __name__ == "__main__":
    main()
