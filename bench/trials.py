"""The work that every server is given. Turns are interleaved, and every answer is checked."""

import gc
import json
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import uvloop
from helpers.load import Tally, closed_loop, in_turn, open_loop, request
from servers import Contender, Ours, Peer
from subjects import Subject

from acsrisk.inference.shapley.coalitions import Game

ROUNDS, TAIL_SECONDS = 3, 3
# A shared host changes speed within seconds, so rates are taken in many short turns.
_RATE_ROUNDS, _RATE_SECONDS, _WARM_SECONDS = 7, 0.6, 0.15
PATIENTS, BATCH, CURVE, SCENARIOS, SCREENS = 3000, 1000, 100, 5, 6
_TRUTH_ORDERS = 40
# A request that is shed or lost counts as slower than any that is answered.
_FAILED_SECONDS = 60
# The lowest that gives shap our error is used.
_SHAP_ROWS_A_FEATURE = (3, 4, 6, 8, 12, 16, 24)


class Trials:
    def __init__(self, subject: Subject, tolerance: float, empty_share: float = 0) -> None:
        self.subject, self._tolerance = subject, tolerance
        self.rows = subject.with_gaps(subject.rows(PATIENTS, 1), empty_share)
        self._truths: dict[bytes, np.ndarray] = {}

    def _truth(self, server: Contender) -> np.ndarray:
        rows = server.as_scored(self.rows)
        if (key := rows.tobytes()) not in self._truths:
            self._truths[key] = self.subject.true_risks(rows)
        return self._truths[key]

    def _check(self, server: Contender, found: np.ndarray, expected: np.ndarray) -> None:
        gap = np.abs(found - expected).max() if found.shape == expected.shape else np.inf
        if not gap <= self._tolerance:
            raise AssertionError(f"{server.label} is off by {gap:.2g} on {self.subject.name}.")

    def _checked(self, server: Contender, tally: Tally, expected: Sequence[np.ndarray]) -> Tally:
        if not tally.all_ok:
            raise AssertionError(f"{server.label} answered {dict(tally.statuses)}.")
        for number, body in tally.answers:
            self._check(server, server.risks(body, len(expected[number])), expected[number])
        return tally

    def _singles(self, server: Contender) -> list[bytes]:
        return [server.ask(row[None]) for row in self.rows]

    def rates(self, servers: Sequence[Contender], connections: int) -> dict[str, float]:
        """Single predictions a second."""
        requests = {server: self._singles(server) for server in servers}

        def rate(server: Contender) -> float:
            load = partial(closed_loop, server.port, requests[server], connections)
            # Warm, and for BentoML with a batch size learned.
            uvloop.run(load(_WARM_SECONDS))
            tally = uvloop.run(load(_RATE_SECONDS))
            return self._checked(server, tally, self._truth(server)[:, None]).rate

        return _medians(servers, rate, _RATE_ROUNDS)

    def tail(self, servers: Sequence[Contender], rates: dict[str, float]) -> dict[str, float]:
        """p99 in milliseconds, with requests leaving on schedule at each one's rate."""

        def p99(server: Contender) -> float:
            requests, rate = self._singles(server), rates[server.label]
            tally = uvloop.run(open_loop(server.port, requests, rate, TAIL_SECONDS))
            for status in tally.statuses.keys() - {200}:
                count = tally.statuses.pop(status)
                print(f"    {server.label}: {count} of {status} at {rate:.0f}/s", file=sys.stderr)
                tally.latencies += [_FAILED_SECONDS] * count
            return self._checked(server, tally, self._truth(server)[:, None]).milliseconds(0.99)

        return _medians(servers, p99)

    def batch(self, servers: Sequence[Contender]) -> dict[str, float]:
        """Milliseconds for one."""
        starts = range(0, PATIENTS, BATCH)

        def milliseconds(server: Contender) -> float:
            requests = [server.ask(self.rows[start : start + BATCH]) for start in starts]
            tally = uvloop.run(in_turn(server.port, requests))
            expected = [self._truth(server)[start : start + BATCH] for start in starts]
            return self._checked(server, tally, expected).milliseconds(0.5)

        return _medians(servers, milliseconds, rounds=2)

    def curve(self, ours: Ours, peers: Sequence[Peer]) -> dict[str, float]:
        """Milliseconds for one patient's risks at 100 values of a numeric feature."""
        subject, patients = self.subject, self.rows[:5]
        index = next(i for i, f in enumerate(subject.features) if not (f.categories or f.integer))
        values = np.linspace(*np.quantile(self.rows[:, index], [0.02, 0.98]), CURVE).round(3)
        grids = np.repeat(patients[:, None], CURVE, axis=1)
        grids[:, :, index] = values
        expected = list(map(subject.true_risks, grids))
        axes = [{"feature": subject.features[index].name, "values": values.tolist()}]

        def milliseconds(server: Contender) -> float:
            if server is not ours:
                tally = uvloop.run(in_turn(server.port, list(map(server.ask, grids))))
                return self._checked(server, tally, expected).milliseconds(0.5)
            bodies = [{"features": subject.named(row), "axes": axes} for row in patients]
            requests = [request(f"{ours.path}/dependence", body) for body in bodies]
            tally = uvloop.run(in_turn(ours.port, requests))
            for (_, body), own in zip(tally.answers, expected, strict=True):
                self._check(ours, np.array([c["risks"] for c in json.loads(body)["curves"]]).T, own)
            return tally.milliseconds(0.5)

        return _medians([ours, *peers], milliseconds)

    @cached_property
    def _screens(self) -> np.ndarray:
        """[patients, the patient and then each scenario, features]."""
        modifiable = [i for i, f in enumerate(self.subject.features) if f.modifiable]
        screens = np.repeat(self.rows[:SCREENS, None], 1 + SCENARIOS, axis=1)
        for number, index in enumerate(np.resize(modifiable, SCENARIOS), start=1):
            screens[:, number, index] = self.rows[number * SCREENS :][:SCREENS, index]
            # Another patient's value may contradict this one's others, and would be refused.
            breaking = self.subject.model.predictor.encoder.rules.breaking(screens[:, number])
            screens[breaking, number] = screens[breaking, 0]
        return screens

    @cached_property
    def _shapley(self) -> np.ndarray:
        """By plain sampling of orders, each with its reverse, far beyond any contender's budget."""
        predictor, rng = self.subject.model.predictor, np.random.default_rng(0)
        encoder, values = predictor.encoder, np.zeros((SCREENS, self.rows.shape[1]))
        for row, own in zip(self.rows, values, strict=False):
            game = Game(predictor.risks, row, encoder.imputer.typical[None], encoder.is_categorical)
            count = len(game.players)
            orders = _TRUTH_ORDERS * max(1, int(0.002 / predictor.engine.row_seconds))
            for ranks in (r for _ in range(orders) for r in _both_ways(rng.permutation(count))):
                coalitions = ranks < np.arange(count + 1)[:, None]
                risks = predictor.risks(game.rows(coalitions, np.zeros(count + 1, int)))[:, 0]
                own[game.players] += np.diff(risks)[ranks] / (2 * orders)
        return values

    def _screen_result(
        self, server: Contender, seconds: list[float], risks: list, attributions: list
    ) -> tuple[float, float]:
        """Mean milliseconds, and the attributions' mean relative L2 error."""
        for found, rows in zip(risks, self._screens, strict=True):
            self._check(server, np.asarray(found), self.subject.true_risks(rows)[:, 0])
        errors = np.linalg.norm(np.array(attributions) - self._shapley, axis=1)
        error = float(np.mean(errors / np.linalg.norm(self._shapley, axis=1)))
        return 1000 * statistics.mean(seconds), error

    def our_screen(self, ours: Ours) -> tuple[float, float]:
        """Three requests, one after another."""
        subject, requests = self.subject, []
        for patient, *changed in self._screens:
            body = {"features": subject.named(patient)}
            sets = [
                {"set": subject.named(np.where(row != patient, row, np.nan))} for row in changed
            ]
            # A scenario may happen to set what the patient has already.
            fallback = next(f.name for f in subject.features if f.modifiable)
            sets = [
                s if s["set"] else {"set": {fallback: body["features"][fallback]}} for s in sets
            ]
            requests += [
                request(f"{ours.path}/predictions", body),
                request(f"{ours.path}/attributions", body),
                request(f"{ours.path}/scenarios", body | {"scenarios": sets}),
            ]
        uvloop.run(in_turn(ours.port, requests[:3]))
        tally = _middling_pass(ours.port, requests)
        answers, risks, attributions = [json.loads(body) for _, body in tally.answers], [], []
        for prediction, explained, compared in zip(*[iter(answers)] * 3, strict=True):
            risks.append([a["outcomes"][0]["risk"] for a in (prediction, *compared["scenarios"])])
            sizes = {line["feature"]: line["contribution"] for line in explained["attributions"]}
            attributions.append([sizes[feature.name] for feature in subject.features])
        seconds = np.reshape(tally.latencies, (-1, 3)).sum(axis=1).tolist()
        return self._screen_result(ours, seconds, risks, attributions)

    def peer_screen(self, peer: Peer, rows_a_feature: int = 0) -> tuple[float, float]:
        """One request. Without a budget, shap takes its default."""
        typical = self.subject.model.predictor.encoder.imputer.typical

        def ask(rows: np.ndarray, budget: int) -> bytes:
            last = np.full_like(rows[:1], budget * (rows[0] != typical).sum())
            return peer.ask(np.vstack([rows, last]), screen=True)

        uvloop.run(in_turn(peer.port, [ask(self._screens[0], 3)]))
        tally = _middling_pass(peer.port, [ask(rows, rows_a_feature) for rows in self._screens])
        found = np.vstack([peer.risks(body, 1) for _, body in tally.answers])
        risks, attributions = np.split(found, [1 + SCENARIOS], axis=1)
        return self._screen_result(peer, tally.latencies, list(risks), list(attributions))

    def tuned_screen(self, peer: Peer, error: float) -> float:
        """Milliseconds with the least budget that reaches this error, and at most the default's."""
        default = self.peer_screen(peer)[0]
        results = (self.peer_screen(peer, budget) for budget in _SHAP_ROWS_A_FEATURE)
        return min(default, next((ms for ms, own in results if own <= error), default))


def _middling_pass(port: int, requests: list[bytes]) -> Tally:
    """The median of as many passes as take a second. One pass of a small model is mostly noise."""
    passes = []
    while sum(tally.seconds for tally in passes) < 1:
        passes.append(uvloop.run(in_turn(port, requests)))
    return sorted(passes, key=lambda tally: tally.seconds)[len(passes) // 2]


def _both_ways(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return ranks, len(ranks) - 1 - ranks


def _medians(
    servers: Sequence[Contender], measure: Callable[[Contender], float], rounds: int = ROUNDS
) -> dict[str, float]:
    def turn(server: Contender) -> float:
        gc.disable()  # With torch loaded, a collection stops the client for 100 ms.
        try:
            with server.alone():
                return measure(server)
        finally:
            gc.enable()

    figures = np.median([list(map(turn, servers)) for _ in range(rounds)], axis=0)
    return dict(zip((server.label for server in servers), figures.tolist(), strict=True))
