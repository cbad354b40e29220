"""Attribution time and error beside shap and shapiq, on one core.

    PYTHONPATH=tests python bench/attributions.py DATA [--patients 50] [--cohort-patients 50]

Every explainer gets the same patients and references. The others call the bundle's model.onnx
through our engine, in cache-sized chunks, on ready-made rows; ours starts from the request.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import shap
import shapiq
from helpers.demo_cohorts import real_patients

import acsrisk
from acsrisk.inference.loading import load_model
from acsrisk.inference.runtime.devices import Runtime
from acsrisk.inference.runtime.engine import Engine
from acsrisk.inference.shapley.coalitions import Game
from acsrisk.schemas.manifest import ONNX_FILE
from acsrisk.store.bundle import read_bundle

TRUTH_ORDERS = 400
# Rows for each differing feature.
BUDGETS = (4, 6, 8, 12, 16, 20, 28, 40, 56, 80, 112, 160, 224)


@dataclass
class Result:
    milliseconds: float
    error: float


def spread(game: Game, values: np.ndarray) -> np.ndarray:
    full = np.zeros(len(game.patient))
    full[game.players] = values
    return full


def true_values(game: Game) -> np.ndarray:
    """By shap's permutation explainer with a budget far beyond any below."""
    return shap_permutation(game, 2 * TRUTH_ORDERS)


def shap_kernel(game: Game, budget: int | None = None) -> np.ndarray:
    samples = budget * len(game.players) if budget else "auto"
    explainer = shap.KernelExplainer(game.value, game.references)
    return explainer.shap_values(game.patient, nsamples=samples, l1_reg=0, silent=True)


def shap_permutation(game: Game, budget: int) -> np.ndarray:
    explainer = shap.PermutationExplainer(game.value, game.references, seed=budget)
    rows = max(1, budget // 2) * (2 * len(game.players) + 1)
    return explainer(game.patient[None], max_evals=rows, silent=True).values[0]


def shapiq_approximator(kind: type, game: Game, budget: int) -> np.ndarray:
    def value(coalitions: np.ndarray) -> np.ndarray:
        return game.value(game.rows(coalitions, np.zeros(len(coalitions), int)))

    players = len(game.players)
    found = kind(players, pairing_trick=True, random_state=0).approximate(budget * players, value)
    return spread(game, np.array([found[(player,)] for player in range(players)]))


TUNABLE = {
    "shap Kernel": shap_kernel,
    "shap Permutation": shap_permutation,
    "shapiq KernelSHAP": partial(shapiq_approximator, shapiq.KernelSHAP),
    "shapiq SVARM": partial(shapiq_approximator, shapiq.SVARM),
}


def measure(explain: Callable, cases: Iterable, truths: list[np.ndarray] | None) -> Result:
    """Medians over the patients."""
    cases, times, found = list(cases), [], []
    np.random.seed(0)  # KernelExplainer draws from the global generator.
    for case in cases:
        start = time.perf_counter()
        found.append(explain(case))
        times.append(time.perf_counter() - start)
    pairs = zip(found, truths or found, strict=True)
    errors = [np.linalg.norm(f - true) / np.linalg.norm(true) for f, true in pairs]
    return Result(1000 * float(np.median(times)), float(np.median(errors)))


def tuned(explain: Callable, games: list[Game], truths: list, ours: Result) -> tuple[Result, bool]:
    """Its time at our error, interpolated between budgets; it is given up at six times our time."""
    results = []
    for budget in BUDGETS:
        results.append(last := measure(partial(explain, budget=budget), games, truths))
        if last.error <= ours.error:
            errors, times = np.log([(r.error, r.milliseconds) for r in results[:-3:-1]]).T
            return Result(np.exp(np.interp(np.log(ours.error), errors, times)), ours.error), True
        if last.milliseconds > 6 * ours.milliseconds:
            break
    return results[-1], False


def show(label: str, result: Result, ours: Result) -> None:
    error = f"{result.error:.1%}" if result.error else ""
    ratio = result.milliseconds / ours.milliseconds
    print(f"| {label} | {result.milliseconds:.1f} | {error} | {ratio:.1f}x |", flush=True)


def compare(name: str, data: Path, count: int, cohort_count: int, seed: int) -> None:
    model = load_model(acsrisk.DEMO_MODELS / name, Runtime("cpu", threads=1))
    predictor, bundle = model.predictor, read_bundle(acsrisk.DEMO_MODELS / name / "1")
    engine = Engine(bundle.manifest, ONNX_FILE, bundle.weights[ONNX_FILE], "cpu", 1)
    # The other explainers have no notion of a gap.
    everyone = real_patients(model, data, 20 * count, seed)
    patients = [own for own in everyone if len(own) == len(predictor.spec.features)][:count]

    def games(references: np.ndarray) -> list[Game]:
        rows = (predictor.patient({"features": patient}).row for patient in patients)
        categorical = predictor.encoder.is_categorical
        return [Game(lambda r: engine.risks(r)[:, 0], row, references, categorical) for row in rows]

    def ours(features: dict, reference: str = "TYPICAL") -> np.ndarray:
        lines = model.attributions(features, reference=reference)["attributions"]
        by_name = {line["feature"]: line["contribution"] for line in lines}
        return np.array([by_name[feature.name] for feature in predictor.spec.features])

    typical = games(predictor.encoder.imputer.typical[None])
    truths = [true_values(game) for game in typical]
    for explain in TUNABLE.values():  # Imports and numba's compilation are not timed.
        explain(typical[0], 8)
    own = measure(ours, patients, truths)
    print(f"\n| {name} | ms | error | against ours |\n|---|---|---|---|")
    show("ours, typical reference", own, own)
    show("KernelExplainer, defaults", measure(shap_kernel, typical, truths), own)
    for label, explain in TUNABLE.items():
        result, reached = tuned(explain, typical, truths, own)
        show(f"{label}, {'at our error' if reached else 'stopped short of it'}", result, own)
    if cohort_count:
        cohort = games(predictor.manifest.reference_patients)[:cohort_count]
        own = measure(partial(ours, reference="COHORT"), patients[:cohort_count], None)
        show("ours, cohort reference", own, own)
        show("KernelExplainer, defaults", measure(shap_kernel, cohort, None), own)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--patients", type=int, default=50)
    parser.add_argument("--cohort-patients", type=int, default=50)
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for demo in ("acs-mace", "chd-horizon"):
        compare(demo, arguments.data, arguments.patients, arguments.cohort_patients, arguments.seed)
