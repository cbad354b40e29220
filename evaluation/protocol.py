"""`acsrisk evaluate`: repeated cross-validation of many models on the same folds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..models.calibration import calibrate
from ..models.fitting import fit
from ..models.training import run
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec
from .contenders import Contender, line_up, play_fold
from .cross_validation import FoldResult, assembled, folds_and_seeds, risk_model
from .down_sampling import one_in, significance_note
from .entries import calibrated_entry, score_entry
from .explanations import Explainer
from .findings import findings
from .metrics import RESAMPLES, Ranking
from .progress import Progress
from .report import write_report
from .study import Study

_LABEL_SHUFFLES = 2000


@dataclass(frozen=True)
class Plan:
    seeds: int = 1
    families: Sequence[str] = ()
    outcomes: Sequence[int] = ()
    checks: Sequence[str] = ()  # loss, imputation, permutation, down-sampling
    retrainings: int = 20
    # Scores already in the file: name -> a value for each row, higher meaning riskier.
    scores: Mapping[str, np.ndarray] = field(default_factory=dict)
    tune: bool = False


def evaluate(
    spec: Spec, cohort: Cohort, plan: Plan, notes: list[str], folder: Path
) -> dict[str, Any]:
    """Writes the report into `folder`, and returns its figures."""
    cohort.check_enough_events(spec, "the cohort")
    if "down-sampling" in plan.checks:
        quarter = one_in(4, cohort, np.random.default_rng(0))
        quarter.check_enough_events(spec, "a quarter of the cohort, for down-sampling")
    contenders, absent = line_up(spec, plan.families, plan.checks, plan.tune)
    outcomes = list(plan.outcomes or range(len(spec.outcomes)))
    first, count = spec.training.seed, spec.training.folds
    repeats = [folds_and_seeds(cohort, count, seed) for seed in range(first, first + plan.seeds)]
    jobs = [
        (
            f"{c} {seed} {outcomes if c.baseline else ''}",
            partial(play_fold, c, cohort, folds == k, seed, outcomes),
        )
        for c in contenders
        for folds, seeds in repeats
        for k, seed in enumerate(seeds)
    ]
    # Retrainings on shuffled labels are each scored on the first fold.
    first_fold, first_seed = repeats[0][0] == 0, repeats[0][1][0]
    jobs += [
        (f"{contenders[0]} shuffled {n}", partial(_shuffled, contenders[0], cohort, first_fold, n))
        for n in range(plan.retrainings if "permutation" in plan.checks else 0)
    ]
    progress = Progress(folder, cohort)
    results = iter(progress.run(spec, jobs))
    played = [[[next(results) for _ in range(count)] for _ in repeats] for _ in contenders]
    folds = np.array([own for own, _ in repeats])
    logits = np.array([list(map(assembled, by_seed, folds, strict=True)) for by_seed in played])
    scored = np.asarray(~np.isnan(logits).any(axis=(0, 1, 3)))
    kept, folds, logits = cohort[scored], folds[:, scored], logits[:, :, scored]
    kept.check_enough_events(spec, "the rows complete enough to use")

    entries = [
        calibrated_entry(c.name, spec, kept, folds, own, alone=c.baseline, fits=by_seed[0])
        for c, own, by_seed in zip(contenders, logits, played, strict=True)
    ]
    entries += [score_entry(name, spec, kept, folds, v[scored]) for name, v in plan.scores.items()]
    method = (
        f"Stratified {count}-fold cross-validation by patient, with {plan.seeds} seed(s). "
        "Every model is averaged over inner splits of the other folds, each with a fifth for "
        "tuning or stopping, and is calibrated on the other folds' predictions. "
        "A risk is the expected one, given what was measured. Figures are means "
        f"over seeds, with 95% intervals from {RESAMPLES} resamples of patients; curves are the "
        "first seed's, and explanations its first fold's."
    )
    choices = [
        _tuning_note(contender, by_seed)
        for contender, by_seed in zip(contenders, played, strict=True)
        if contender.tuned
    ]
    explainer = _explainer(spec, cohort, first_fold, first_seed, logits[0, 0], kept)
    study = Study(
        "Evaluation",
        method,
        spec,
        kept,
        entries,
        explainer,
        outcomes,
        [*notes, *absent, *choices],
        folds,
        reported=outcomes,
    )
    if "down-sampling" in plan.checks:
        sampled = [significance_note(study, index) for index in outcomes]
        study = replace(study, notes=[*study.notes, *sampled])
    document = findings(study)
    if "permutation" in plan.checks:
        nulls = [result.logits[scored[first_fold]] for result in results]
        names = [outcome.name for outcome in spec.outcomes]
        for section in document["outcomes"]:
            index = names.index(section["name"])
            section["permutation"] = _permutation_tests(kept, folds[0], logits[0, 0], nulls, index)
    write_report(document, folder)
    progress.discard()
    return document


def _tuning_note(contender: Contender, by_seed: list[list[FoldResult]]) -> str:
    wins = Counter(str(result.choice) for by_fold in by_seed for result in by_fold)
    chosen = "; ".join(f"{choice} in {count}" for choice, count in wins.most_common())
    return f"For {contender.name}, the inner splits of {wins.total()} folds chose: {chosen}."


def _shuffled(contender: Contender, cohort: Cohort, own: np.ndarray, seed: int) -> FoldResult:
    order = np.arange(len(cohort))
    order[~own] = np.random.default_rng(seed).permutation(order[~own])
    shuffled = replace(cohort, labels=cohort.labels[order], weights=cohort.weights[order])
    return play_fold(contender, shuffled, own, seed, ())


def _permutation_tests(
    cohort: Cohort, folds: np.ndarray, logits: np.ndarray, retrained: list[np.ndarray], outcome: int
) -> list[dict[str, Any]]:
    own, rng = folds == 0, np.random.default_rng(0)
    events = (cohort.weights * cohort.labels)[own, outcome]
    others = cohort.weights[own, outcome] - events
    ranking = Ranking(logits[own, outcome])
    shuffles = (rng.permutation(len(events)) for _ in range(_LABEL_SHUFFLES))
    nulls = {
        "Test labels shuffled": [ranking.auc(events[order], others[order]) for order in shuffles],
        "Training labels shuffled, retrained": [
            Ranking(np.nan_to_num(null[:, outcome])).auc(events, others) for null in retrained
        ],
    }
    observed = ranking.auc(events, others)
    return [
        {"test": test, "permutations": len(null), "observedAuc": observed}
        | dict(
            zip(("lower", "median", "upper"), np.quantile(null, [0.025, 0.5, 0.975]), strict=True)
        )
        | {"p": (1 + sum(auc >= observed for auc in null)) / (1 + len(null))}
        for test, null in nulls.items()
        if null
    ]


def _explainer(
    spec: Spec, cohort: Cohort, own: np.ndarray, seed: int, logits: np.ndarray, scored: Cohort
) -> Explainer:
    fitted = fit(spec, cohort[~own], seed)
    preparation = fitted.preparation
    held_out = cohort[own & preparation.usable(cohort.rows)]
    rows = preparation.draw(held_out.rows, np.random.default_rng(0))
    risks = partial(run, risk_model(fitted, calibrate(logits, scored, spec.features), spec))
    return Explainer(risks, preparation.features, preparation.imputer, rows, held_out.patients)
