"""Scoring live patients with a version that is on trial, apart from any request or answer."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ...inference.model import Model
from ...patients.translation import translated
from ...schemas.errors import AcsriskError
from ...schemas.spec import Spec
from .drift import BLOCK_SIZE, MIN_MEASURED
from .logs import details
from .metrics import Metrics

logger = logging.getLogger("acsrisk")

_MOST_WAITING = 4000
_TURN_SECONDS = 0.2
# Shadows work for this long in a turn, and only if the worker was idle for much of the last one.
_WORK_SECONDS = 0.02
_BUSY_SHARE = 0.6
_MOST_AT_ONCE = 256

Listener = Callable[[np.ndarray, np.ndarray], None]


class _Answerer(NamedTuple):
    """A version that answered. Not its Model, which must be freed when it is replaced."""

    version: int
    spec: Spec
    thresholds: np.ndarray


class _Answered(NamedTuple):
    by: _Answerer
    rows: np.ndarray
    risks: np.ndarray


@dataclass
class _Block:
    """Sums over patients, for each outcome that both versions have."""

    against: int
    patients: int = 0
    refused: int = 0
    # Outcome -> the default's risk, the shadow's risk, flips to high risk, flips to low.
    sums: dict[str, np.ndarray] = field(default_factory=dict)


class _Shadow:
    def __init__(self, name: str, version: int, metrics: Metrics) -> None:
        self.name, self.version, self._metrics = name, version, metrics
        self._labels = name, str(version)
        self._dropped = metrics.shadow_patients.labels(*self._labels, "dropped")
        self._lock = threading.Lock()
        self._waiting: deque[_Answered] = deque()
        self.waiting_patients = 0
        self._block = _Block(against=-1)
        self.last_failure: str | None = None

    def offer(self, by: _Answerer, rows: np.ndarray, risks: np.ndarray) -> None:
        """All that a request pays for."""
        with self._lock:
            taken = min(len(rows), _MOST_WAITING - self.waiting_patients)
            if taken:
                # Copies, since a slice would keep a whole batch in memory.
                self._waiting.append(_Answered(by, rows[:taken].copy(), risks[:taken].copy()))
                self.waiting_patients += taken
        if taken < len(rows):
            self._dropped.inc(len(rows) - taken)

    def _take(self, most: int) -> _Answered:
        """The oldest patients that one version answered."""
        with self._lock:
            by, rows, risks, room = self._waiting[0].by, [], [], most
            while room and self._waiting and self._waiting[0].by is by:
                first = self._waiting.popleft()
                if len(first.rows) > room:
                    self._waiting.appendleft(_Answered(by, first.rows[room:], first.risks[room:]))
                rows.append(first.rows[:room])
                risks.append(first.risks[:room])
                room -= len(rows[-1])
            self.waiting_patients -= most - room
        return _Answered(by, np.vstack(rows), np.vstack(risks))

    def drop_waiting(self) -> None:
        with self._lock:
            self._dropped.inc(self.waiting_patients)
            self._waiting.clear()
            self.waiting_patients = 0

    def score_some(self, model: Model) -> None:
        affordable = int(_WORK_SECONDS / max(model.patient_seconds, 1e-9))
        answered = self._take(int(np.clip(affordable, 1, _MOST_AT_ONCE)))
        predictor, by = model.predictor, answered.by
        rows, refused = translated(answered.rows, by.spec.features, predictor.encoder)
        theirs, ours = answered.risks[~refused], predictor.risks(rows[~refused])
        if self._block.against != by.version:
            self._block = _Block(by.version)
        block = self._block
        block.patients += len(rows)
        block.refused += int(refused.sum())
        for old, new in by.spec.shared_outcomes(predictor.spec):
            was_high = theirs[:, old] >= by.thresholds[old]
            is_high = ours[:, new] >= predictor.thresholds[new]
            figures = theirs[:, old], ours[:, new], is_high & ~was_high, was_high & ~is_high
            outcome = by.spec.outcomes[old].name
            block.sums[outcome] = block.sums.get(outcome, 0) + np.sum(figures, axis=1)
        if block.patients >= BLOCK_SIZE:
            self._publish(block)
            self._block = _Block(by.version)

    def _publish(self, block: _Block) -> None:
        """Only whole, separate blocks, in rounded figures, so that two scrapes show no patient."""
        metrics, labels, scored = self._metrics, self._labels, block.patients - block.refused
        metrics.shadow_patients.labels(*labels, "scored").inc(scored)
        metrics.shadow_patients.labels(*labels, "refused").inc(block.refused)
        for outcome, sums in block.sums.items():
            theirs, ours, to_high, to_low = sums if scored >= MIN_MEASURED else np.full(4, np.nan)
            metrics.shadow_risk_ratio.labels(*labels, outcome).set(round(ours / theirs, 2))
            for side, flips in (("high", to_high), ("low", to_low)):
                share = round(flips / max(scored, 1), 3)
                metrics.shadow_flips.labels(*labels, outcome, side).set(share)


class Shadows:
    def __init__(
        self,
        versions: Iterable[tuple[str, int]],
        load: Callable[[str, int], Model],
        is_default: Callable[[str, int], bool],
        metrics: Metrics,
    ) -> None:
        self._shadows = [_Shadow(name, version, metrics) for name, version in versions]
        self._load, self._is_default = load, is_default

    def listener(self, model: Model) -> Listener | None:
        """What to tell of this model's predictions, if it has a shadow."""
        own = [s for s in self._shadows if s.name == model.name and s.version != model.version]
        manifest = model.predictor.manifest
        by = _Answerer(model.version, manifest.spec, manifest.thresholds)
        return partial(self._offer, own, by) if own else None

    def _offer(
        self, shadows: list[_Shadow], by: _Answerer, rows: np.ndarray, risks: np.ndarray
    ) -> None:
        if self._is_default(shadows[0].name, by.version):
            for shadow in shadows:
                shadow.offer(by, rows, risks)

    def run(self) -> None:
        """Works for as long as the process lives."""
        while self._shadows:
            start = time.process_time()
            time.sleep(_TURN_SECONDS)
            if time.process_time() - start < _BUSY_SHARE * _TURN_SECONDS:
                self.work()

    def work(self) -> None:
        for shadow in self._shadows:
            try:
                model = self._load(shadow.name, shadow.version)
                end = time.monotonic() + _WORK_SECONDS / len(self._shadows)
                while shadow.waiting_patients and time.monotonic() < end:
                    shadow.score_some(model)
                shadow.last_failure = None
            except Exception as error:
                shadow.drop_waiting()
                _log_failure(shadow, error)


def _log_failure(shadow: _Shadow, error: Exception) -> None:
    # Only our own messages are known to quote no patient.
    reason = str(error) if isinstance(error, AcsriskError) else type(error).__name__
    if reason != shadow.last_failure:
        facts = details(model=shadow.name, version=shadow.version, reason=reason)
        logger.error("The shadow cannot score", extra=facts)
    shadow.last_failure = reason
