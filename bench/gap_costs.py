"""What a patient with half the form empty costs, as a multiple of a complete one.

PYTHONPATH=tests python bench/gap_costs.py [STORE]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from helpers.demo_cohorts import FILES
from helpers.harness import ACSRISK, Server, exchange

import acsrisk
from acsrisk.inference.loading import load_model
from acsrisk.inference.model import Model
from acsrisk.inference.runtime.devices import Runtime

_PATIENTS, _ROUNDS = 1000, 7


def _forms(model: Model) -> tuple[list[dict], list[dict]]:
    """Invented patients, whole and with half of all their features hidden."""
    features, encoder = model.predictor.spec.features, model.predictor.encoder
    rng = np.random.default_rng(0)
    rows = encoder.imputer.synthesise(2 * _PATIENTS, rng)
    turns = (rng.random(rows.shape) + [f.required for f in features]).argsort().argsort()
    halves = np.where(turns < len(features) // 2, np.nan, rows)
    answerable = np.delete(np.arange(len(rows)), list(encoder.refusals(halves)))[:_PATIENTS]

    def named(row: np.ndarray) -> dict:
        return {f.name: f.decode(v) for f, v in zip(features, row, strict=True) if not np.isnan(v)}

    return list(map(named, rows[answerable])), list(map(named, halves[answerable]))


def _cell(call: Callable, whole: list, half: list, rounds: int = _ROUNDS) -> str:
    """The two take turns. Milliseconds a call."""

    def milliseconds(bodies: list) -> float:
        start = time.perf_counter()
        for body in bodies:
            call(body)
        return 1000 * (time.perf_counter() - start) / len(bodies)

    turns = [(milliseconds(whole), milliseconds(half)) for _ in range(rounds)]
    complete, gapped = map(statistics.median, zip(*turns, strict=True))
    return f"**{gapped / complete:.2f}** ({gapped:.3g}; {complete:.3g})"


def _score_cell(model: Model, store: Path, forms: tuple[list, list], folder: Path) -> str:
    copies = 200 if model.predictor.manifest.takes_gaps else 5
    files = [folder / "whole.csv", folder / "half.csv"]
    for file, patients in zip(files, forms, strict=True):
        pd.DataFrame(patients * copies).to_csv(file, index_label="id")

    def score(file: Path) -> None:
        line = [ACSRISK, "score", model.name, file, "--models", store]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    return _cell(score, files[:1], files[1:], rounds=3)


def main(store: Path, folder: Path) -> None:
    table: dict[str, list[str]] = {}
    with Server(folder, "--models", store) as server:
        for name in FILES:
            model = load_model(store / name, Runtime("cpu", threads=1))
            forms, connection = _forms(model), server.connect()
            singles = [[{"features": patient} for patient in own] for own in forms]
            work = {
                "Prediction": ("predictions", [own[:300] for own in singles]),
                "Batch of 1,000": ("predictions/batch", [[{"patients": own}] for own in singles]),
                "Attributions": ("attributions", [own[:50] for own in singles]),
                "Uncertainty": ("uncertainty", [own[:20] for own in singles]),
            }
            for label, (path, bodies) in work.items():
                post = partial(exchange, connection, f"/api/v1/models/{name}/{path}")
                assert all(post(own[0]).status == 200 for own in bodies)
                for interface, call in (("Python", partial(model.answer, path)), ("HTTP", post)):
                    table.setdefault(f"{label}, {interface}", []).append(_cell(call, *bodies))
            table.setdefault("`score`", []).append(_score_cell(model, store, forms, folder))
    print(f"| Ratio (half empty, ms; complete, ms) | {' | '.join(FILES)} |")
    for label, cells in table.items():
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).absolute() if sys.argv[1:] else acsrisk.DEMO_MODELS, Path(scratch))
