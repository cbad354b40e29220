import itertools
import math

import numpy as np
import pytest
import shap
from helpers.answers import by_name, refused, risks, without
from helpers.cohorts import TOY_PATIENT

import acsrisk
from acsrisk.inference.shapley import estimator
from acsrisk.inference.shapley.coalitions import Game
from acsrisk.inference.shapley.split import Split, solve_split


def contributions(model, answer, key="contribution"):
    lines = by_name(answer["attributions"], "feature")
    return np.array([lines[feature.name][key] for feature in model.predictor.spec.features])


def game_of(model, patient, references):
    predictor = model.predictor
    return Game(
        lambda r: predictor.risks(r)[:, 0], patient, references, predictor.encoder.is_categorical
    )


def by_definition(game):
    """Shapley's formula over every coalition, one reference at a time."""
    count, total = len(game.players), np.zeros(len(game.players))
    coalitions = list(itertools.product([False, True], repeat=count))
    for reference in range(len(game.references)):
        rows = game.rows(np.array(coalitions), np.full(len(coalitions), reference))
        value = dict(zip(coalitions, game.value(rows), strict=True))
        for coalition, player in itertools.product(coalitions, range(count)):
            if not coalition[player]:
                joined = (*coalition[:player], True, *coalition[player + 1 :])
                total[player] += (value[joined] - value[coalition]) / math.comb(
                    count - 1, sum(coalition)
                )
    return total / count / len(game.references)


def near_typical(model, differing, seed):
    """An invented patient who differs from the typical one in just that many features."""
    imputer, rng = model.predictor.encoder.imputer, np.random.default_rng(seed)
    rows = imputer.synthesise(50, rng)
    row = next(row for row in rows if (row != imputer.typical).sum() >= differing)
    same = rng.permutation(np.flatnonzero(row != imputer.typical))[differing:]
    row[same] = imputer.typical[same]
    return row


@pytest.mark.parametrize("reference", ["TYPICAL", "cohort"])
def test_contributions_add_up_repeat_and_come_largest_first(demo, reference):
    example = demo.card()["example"]
    answer = demo.attributions(example, reference=reference)
    sizes = [abs(line["contribution"]) for line in answer["attributions"]]
    assert contributions(demo, answer).sum() == pytest.approx(
        answer["risk"] - answer["baseRisk"], abs=1e-6
    )
    assert answer["risk"] == pytest.approx(risks(demo.predict(example))[0], abs=1e-6)
    assert sizes == sorted(sizes, reverse=True)
    assert answer == acsrisk.load(acsrisk.DEMO_MODELS / demo.name).attributions(
        example, reference=reference
    )


def test_few_differences_are_exact_and_agree_with_brute_force_and_shap(demo):
    game = game_of(demo, near_typical(demo, 7, 0), demo.predictor.encoder.imputer.typical[None])
    solution = estimator.solve(game)
    assert solution.exact and not solution.standard_errors.any()
    np.testing.assert_allclose(solution.contributions, by_definition(game), atol=1e-6)
    theirs = shap.KernelExplainer(game.value, game.references).shap_values(
        game.patient, l1_reg=0, silent=True
    )
    np.testing.assert_allclose(solution.contributions, theirs[game.players], atol=1e-6)


def test_enumeration_handles_several_references(toy):
    patient = near_typical(toy, 5, 0)
    references = np.array([toy.predictor.encoder.imputer.typical, patient, patient])
    references[2, 0] += 10
    game = game_of(toy, patient, references)
    np.testing.assert_allclose(estimator.solve(game).contributions, by_definition(game), atol=1e-6)


@pytest.mark.parametrize("name", ["acs-mace", "chd-horizon"])
def test_sampled_values_are_close_and_their_intervals_cover(name):
    model, errors, covered = acsrisk.load(acsrisk.DEMO_MODELS / name), [], []
    for seed in range(20):
        game = game_of(
            model, near_typical(model, 12, seed), model.predictor.encoder.imputer.typical[None]
        )
        sampled = estimator.solve(game, seed)
        true = estimator.solve(game, exact_rows=2**12).contributions
        assert sampled.converged and not sampled.exact
        errors.append(np.linalg.norm(sampled.contributions - true) / np.linalg.norm(true))
        covered += list(np.abs(sampled.contributions - true) <= 1.96 * sampled.standard_errors)
    assert np.median(errors) < 0.05 and max(errors) < 0.12
    assert np.mean(covered) >= 0.9


def test_the_cohort_references_intervals_cover_too(toy):
    covered = []
    for patient in toy.predictor.encoder.imputer.synthesise(8, np.random.default_rng(0)):
        game = game_of(toy, patient, toy.predictor.manifest.reference_patients)
        true = estimator.solve(game, exact_rows=2**20).contributions
        for seed in range(5):
            sampled = estimator.solve(game, seed)
            assert np.linalg.norm(sampled.contributions - true) < 0.12 * np.linalg.norm(true)
            covered += list(np.abs(sampled.contributions - true) <= 1.96 * sampled.standard_errors)
    assert np.mean(covered) >= 0.9


def test_sampled_values_agree_with_shap_on_a_whole_patient():
    model = acsrisk.load(acsrisk.DEMO_MODELS / "chd-horizon")
    game = game_of(
        model, model.predictor.manifest.example, model.predictor.encoder.imputer.typical[None]
    )
    np.random.seed(0)
    explainer = shap.KernelExplainer(game.value, game.references)
    theirs = explainer.shap_values(game.patient, nsamples=8000, l1_reg=0, silent=True)
    ours = contributions(model, model.attributions(model.card()["example"]))
    assert np.linalg.norm(ours - theirs) < 0.08 * np.linalg.norm(theirs)


@pytest.mark.parametrize(
    ("value", "converged"),
    [(lambda r: np.sin(r.sum(axis=1) * 99) ** 2, False), (lambda r: np.full(len(r), 0.2), True)],
)
def test_the_budget_is_capped_and_hard_or_flat_games_still_add_up(value, converged):
    patient = np.random.default_rng(0).random(30)
    solution = estimator.solve(Game(value, patient, np.zeros((1, 30)), np.zeros(30, bool)))
    assert solution.converged == converged and solution.rows <= estimator.MAX_ROWS + 2
    assert solution.contributions.sum() == pytest.approx(
        solution.risk - solution.base_risk, abs=1e-7
    )


def test_a_callers_reference_explains_what_changed_since(toy):
    last_visit = TOY_PATIENT | {"pressure": 130, "smoker": "no"}
    answer = toy.attributions(TOY_PATIENT, referenceFeatures=last_visit, outcome="death24")
    assert answer["baseRisk"] == pytest.approx(risks(toy.predict(last_visit))[2], abs=1e-6)
    moved = by_name([line for line in answer["attributions"] if line["contribution"]], "feature")
    assert moved.keys() == {"pressure", "smoker"} and answer["reference"] == "CUSTOM"
    assert (moved["pressure"]["numericValue"], moved["pressure"]["referenceNumericValue"]) == (
        160,
        130,
    )
    same = toy.attributions(TOY_PATIENT, referenceFeatures=TOY_PATIENT)
    assert same["exact"] and not contributions(toy, same).any()


def test_a_scenario_is_explained_with_its_published_effect_as_a_line(toy):
    scenario = {"interventions": ["statin", "quit"]}
    patient = without(TOY_PATIENT, "troponin")
    answer = toy.attributions(patient, scenario=scenario)
    after = toy.scenarios(patient, scenarios=[scenario])["scenarios"][0]["outcomes"][0]
    lines = by_name(answer["attributions"], "feature")
    assert (answer["outcome"], answer["risk"]) == (
        "death24",
        pytest.approx(after["risk"], abs=1e-6),
    )
    assert lines["statin"]["kind"] == "PUBLISHED_EFFECT" and lines["statin"]["contribution"] < 0
    assert lines["smoker"]["category"] == "no" and lines["troponin"]["imputed"]
    total = sum(line["contribution"] for line in lines.values())
    assert total == pytest.approx(answer["risk"] - answer["baseRisk"], abs=1e-6)


@pytest.mark.parametrize(
    ("members", "field"),
    [
        ({"outcome": "deaht"}, "outcome"),
        ({"outcome": "stroke", "scenario": {"interventions": ["statin"]}}, "outcome"),
        ({"reference": "MEAN"}, "reference"),
        ({"reference": "COHORT", "referenceFeatures": TOY_PATIENT}, "reference"),
        ({"referenceFeatures": TOY_PATIENT | {"age": 5}}, "referenceFeatures.age"),
        ({"scenario": {"set": {"age": 50}}}, "scenario.set.age"),
    ],
)
def test_a_bad_request_is_refused(toy, members, field):
    assert refused(toy.attributions, TOY_PATIENT, **members)[0][0] == field


def invented_network(groups, seed, in_threes=0.05, in_pairs=0):
    """Each group's part of the context has an interaction of three, and the head is curved."""
    rng = np.random.default_rng(seed)
    terms, direct = rng.normal(0, 0.4, (12, 6)), rng.normal(0, 0.2, (15, 6))
    triples, output = rng.normal(0, in_threes, (len(groups), 6)), rng.normal(0, 0.7, 6)
    pairs = rng.normal(0, in_pairs, 6)

    def head(rows, contexts):
        return 1 / (1 + np.exp(2 - np.tanh(contexts + rows @ direct) @ output))

    def whole(rows):
        together = np.column_stack([rows[:, group[:3]].prod(axis=1) for group in groups])
        contexts = rows[:, :12] @ terms + together @ triples
        contexts += np.outer(rows[:, :12].sum(axis=1) ** 2, pairs)
        return head(rows, contexts), contexts

    game = Game(lambda r: whole(r)[0], np.ones(15), np.zeros((1, 15)), np.zeros(15, bool))
    return game, Split(groups, whole, head)


@pytest.mark.parametrize("groups", [[list(range(12))], np.arange(12).reshape(4, 3).tolist()])
def test_a_separate_head_saves_passes_and_its_intervals_cover(groups):
    errors, covered, saved = [], [], []
    for seed in range(12):
        game, split = invented_network(groups, seed)
        found, true = solve_split(game, split, seed), estimator.solve(game, exact_rows=2**15)
        missed = found.contributions - true.contributions
        assert missed.sum() == pytest.approx(0, abs=1e-9)
        errors.append(np.linalg.norm(missed) / np.linalg.norm(true.contributions))
        covered += list(np.abs(missed) <= 1.96 * found.standard_errors)
        saved.append(estimator.solve(game, seed).rows / found.rows)
    assert np.median(errors) < 0.05 and max(errors) < 0.12
    assert np.mean(covered) >= 0.9 and np.median(saved) > 3


def test_a_context_that_bends_with_the_count_of_changes_needs_no_more_passes():
    groups, covered = [list(range(12))], []
    for seed in range(8):
        straight = solve_split(*invented_network(groups, seed, in_threes=0), seed)
        game, split = invented_network(groups, seed, in_threes=0, in_pairs=0.01)
        found, true = solve_split(game, split, seed), estimator.solve(game, exact_rows=2**15)
        assert found.rows == straight.rows
        missed = found.contributions - true.contributions
        covered += list(np.abs(missed) <= 1.96 * found.standard_errors)
    assert np.mean(covered) >= 0.9
