"""The papers' presets beside the default, on one split of the GUSTO-I cohort.

PYTHONPATH=tests python bench/presets.py DATA RESULTS [--epochs N]

Each run is kept in RESULTS as it ends, so the same command resumes. Those files hold each test
patient's prediction.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from helpers.demo_cohorts import FILES
from scipy.special import expit

from acsrisk.evaluation.metrics import Ranking, calibration_in_the_large, estimates, score_all
from acsrisk.models.fitting import fit_splits
from acsrisk.models.training import run, split_cohort, train_teacher
from acsrisk.schemas.cohort import Cohort
from acsrisk.schemas.manifest import Estimate
from acsrisk.schemas.records import load_record
from acsrisk.schemas.settings import NetworkSettings, TrainingSettings, with_preset
from acsrisk.schemas.spec import Spec, read_spec
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.reader import read_table

_MODEL = "stemi-30d"
_DEVELOPMENT_PATIENTS = 8005  # As many as the gated TabTransformer paper has.
_SEED = 0
# Name -> its [network]. They come in pairs: a network, then the same with a part left out.
_RUNS: dict[str, dict[str, Any]] = {
    "default, gated TabTransformer": {},
    "default, no gates": {"architecture": "tabtransformer"},
    "paper, gated TabTransformer": {"preset": "paper"},
    "paper, no gates": {"preset": "paper", "architecture": "tabtransformer"},
    "paper, T2G-Former": {"preset": "paper", "architecture": "t2g-former"},
    # At a threshold of 0, every feature attends to every other.
    "paper, no graph": {"preset": "paper", "architecture": "t2g-former", "graph_threshold": 0},
}


def _spec_for(demo: Spec, network: dict[str, Any], most_epochs: int) -> Spec:
    raw = with_preset({"network": network, "training": {}})
    training = load_record(TrainingSettings, raw["training"])
    spec = replace(demo, network=load_record(NetworkSettings, raw["network"]), training=training)
    if spec.network.preset == "default":
        return spec
    # The transformer reads only features with no direction, and the papers' reads them all.
    features = tuple(replace(feature, direction=None, order=()) for feature in spec.features)
    training = replace(training, epochs=min(training.epochs, most_epochs))
    return replace(spec, features=features, training=training)


def _train_and_score(spec: Spec, development: Cohort, test: Cohort) -> dict[str, Any]:
    """The default is fitted whole. A paper's network is scored as it is, with no distillation."""
    started = time.process_time()
    splits = split_cohort(spec, development, _SEED)
    if spec.network.preset == "default":
        fitted = fit_splits(spec, splits, _SEED)
    else:
        fitted = train_teacher(spec, splits[0], _SEED)
    seconds = time.process_time() - started
    logits = run(fitted.network, test.rows[:, splits[0].preparation.kept])
    return {
        "risks": expit(logits[:, 0]),
        "kept_epoch": fitted.epochs,
        "losses": fitted.losses,
        "seconds": seconds,
    }


def _auc_difference(risks: np.ndarray, reference: np.ndarray, test: Cohort) -> Estimate:
    ours, theirs, labels = Ranking(risks), Ranking(reference), test.labels[:, 0]

    def difference(weights: np.ndarray) -> dict[str, float]:
        events, others = weights * labels, weights * (1 - labels)
        return {"difference": ours.auc(events, others) - theirs.auc(events, others)}

    return estimates(difference, test, 0)["difference"]


def _interval(estimate: Estimate, style: str) -> str:
    return f"{estimate.value:{style}} ({estimate.lower:{style}} to {estimate.upper:{style}})"


def _row(name: str, result: dict[str, Any], default: np.ndarray, test: Cohort) -> str:
    risks = result["risks"]
    figures = score_all(risks[None], np.array([0.5]), test, 0)
    figures |= calibration_in_the_large(risks, test, 0)
    cells = [
        name,
        _interval(figures["auc"], ".3f"),
        _interval(_auc_difference(risks, default, test), "+.4f"),
        _interval(figures["calibration_slope"], ".2f"),
        _interval(figures["observed_over_expected"], ".2f"),
        f"{result['kept_epoch']} of {len(result['losses'])}",
        f"{result['seconds'] / 60:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--epochs", type=int, default=200, help="The most, for a paper preset.")
    options = parser.parse_args()
    torch.set_num_threads(1)

    demo = read_spec(Path(__file__).parents[1] / f"demo/specs/{_MODEL}.toml")
    cohort, _ = read_cohort(read_table(options.data / FILES[_MODEL]), demo)
    cohort = cohort[~np.isnan(cohort.rows).any(axis=1)]
    order = np.random.default_rng(_SEED).permutation(len(cohort))
    development, test = (cohort[part] for part in np.split(order, [_DEVELOPMENT_PATIENTS]))
    for title, part in (("Development", development), ("Test", test)):
        print(f"{title}: {len(part):,} patients, {part.events[0]:,} events.")

    options.results.mkdir(parents=True, exist_ok=True)
    print(
        "\n| Run | AUC | Less the default's | Slope | Observed / expected | Epoch kept | CPU min |"
    )
    print("|---" * 7 + "|")
    risks = []
    for name, network in _RUNS.items():
        spec = _spec_for(demo, network, options.epochs)
        file = options.results / f"{name}, {spec.training.epochs} epochs.npz"
        if not file.exists():
            np.savez(file, **_train_and_score(spec, development, test))
        result = dict(np.load(file))
        risks.append(result["risks"])
        print(_row(name, result, risks[0], test), flush=True)

    print()
    for name, whole, without in zip(list(_RUNS)[::2], risks[::2], risks[1::2], strict=True):
        gain = _interval(_auc_difference(whole, without, test), "+.4f")
        print(f"{name}, less the same without its gates or graph: {gain}")


if __name__ == "__main__":
    main()
