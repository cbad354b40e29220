"""The command line's times: `score` beside a plain script, and `train`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import results
from helpers.demo_cohorts import FILES
from helpers.harness import ACSRISK
from servers import PEER_CODE
from subjects import Subject

import acsrisk

_DISTINCT_PATIENTS = 50_000
# On a shared host, one run of the same command can take a third longer than the next.
_TURNS = 3


def timed(line: list, output: Path) -> tuple[float, float]:
    """Seconds, and the most megabytes resident."""
    start, most = time.perf_counter(), 0
    with output.open("wb") as stream:
        variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        process = psutil.Popen(line, stdout=stream, stderr=subprocess.DEVNULL, env=variables)
    # Polled: the kernel's own peak would start from this process's size.
    while process.poll() is None:
        most = max(most, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, line
    return time.perf_counter() - start, most / 1e6


def _write_patients(subject: Subject, count: int, file: Path) -> None:
    """Invented ones. Each number is moved a little, so that no row and few cells repeat."""
    rng = np.random.default_rng(2)
    rows = subject.rows(min(count, _DISTINCT_PATIENTS), 2)
    rows = rows[rng.integers(len(rows), size=count)]
    moved = rows.copy()
    for feature, values in zip(subject.features, moved.T, strict=True):
        if not feature.is_categorical:
            values[:] = (values * rng.normal(1, 0.02, count)).round(0 if feature.integer else 2)
            values.clip(feature.minimum, feature.maximum, out=values)
    breaking = subject.model.predictor.encoder.rules.breaking(moved)
    moved[breaking] = rows[breaking]
    columns = {
        feature.name: pd.Categorical.from_codes(values.astype(int), feature.categories)
        if feature.is_categorical
        else values
        for feature, values in zip(subject.features, moved.T, strict=True)
    }
    pd.DataFrame(columns).to_csv(file, index_label="id")


def score(subject: Subject, count: int, folder: Path) -> None:
    file, ours, theirs = (folder / name for name in ("patients.csv", "ours.csv", "theirs.csv"))
    line = [ACSRISK, "score", subject.name, file, "--models", subject.bundle.parents[1]]
    _write_patients(subject, count // 10, file)
    _, smaller = timed([*line, "--device", "cpu"], ours)
    _write_patients(subject, count, file)
    categories = json.dumps({f.name: f.categories for f in subject.features if f.categories})
    script = [sys.executable, PEER_CODE / "score_script.py", subject.stock_graph, categories, file]
    turns = [
        [timed([*line, "--device", "cpu"], ours), timed(script, theirs)] for _ in range(_TURNS)
    ]
    (seconds, megabytes), (their_seconds, their_megabytes) = np.median(turns, axis=0).tolist()
    risks = [f"{outcome.name}Risk" for outcome in subject.model.predictor.spec.outcomes]
    found, expected = pd.read_csv(ours, usecols=risks), pd.read_csv(theirs, index_col="id")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    results.note("`score`: rows", subject.name, f"{count:,}")
    results.compare("`score`: s", subject.name, seconds, {"script": their_seconds}, more=False)
    sizes = f"{smaller:.0f}, {megabytes:.0f}; script {their_megabytes:,.0f}"
    results.note("`score`: MB for a tenth of the rows, and for all", subject.name, sizes)


def train(name: str, data: Path, folder: Path) -> None:
    spec = acsrisk.DEMO_MODELS.parent / "specs" / f"{name}.toml"
    line = [ACSRISK, "train", spec, data / FILES[name], "--into", folder / "trained"]
    results.note("`train`: s", name, f"{timed(line, folder / 'published')[0]:.0f}")
