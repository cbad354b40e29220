"""Finished folds on disk, so that an interrupted evaluation resumes."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..schemas.cohort import Cohort
from ..schemas.spec import Spec
from .cross_validation import FoldResult, side_by_side

Job = Callable[[], FoldResult]


def _run_and_keep(job: Job, file: Path) -> None:
    result, unfinished = job(), file.with_suffix(".part")
    with unfinished.open("wb") as stream:
        np.savez(stream, **asdict(result))
    unfinished.replace(file)


class Progress:
    """Its files hold each patient's prediction, so they are private, and go at the end."""

    def __init__(self, report: Path, cohort: Cohort) -> None:
        self._folder, self._cohort = report / ".progress", cohort
        self._fingerprint = hashlib.sha256(version("acsrisk").encode())
        for array in vars(cohort).values():
            self._fingerprint.update(array.tobytes())
        report.mkdir(parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def _file(self, description: str) -> Path:
        fingerprint = self._fingerprint.copy()
        fingerprint.update(description.encode())
        return self._folder / f"{fingerprint.hexdigest()}.npz"

    def run(self, spec: Spec, jobs: list[tuple[str, Job]]) -> list[FoldResult]:
        """Each job comes with a text that holds everything, but the cohort, that it depends on."""
        files = [self._file(description) for description, _ in jobs]
        left = [
            partial(_run_and_keep, job, file)
            for (_, job), file in zip(jobs, files, strict=True)
            if not file.exists()
        ]
        done = len(jobs) - len(left)
        with tqdm(total=len(jobs), initial=done, desc="Evaluating", unit="fit", smoothing=0) as bar:
            for _ in side_by_side(left, spec, self._cohort):
                bar.update()
        return [FoldResult(**_arrays(file)) for file in files]

    def discard(self) -> None:
        shutil.rmtree(self._folder)


def _arrays(file: Path) -> dict[str, np.ndarray]:
    with np.load(file) as stored:
        return dict(stored)
