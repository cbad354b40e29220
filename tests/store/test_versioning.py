"""Which version is the default, and what the history keeps."""

import json
from dataclasses import replace

import pytest
from helpers.harness import write_files
from helpers.stores import SIGNATURE, ModelFolder, files, with_feature
from hypothesis import given
from hypothesis import strategies as st

import acsrisk
from acsrisk.store.contract import Contract, breaking_changes
from acsrisk.store.history import Entry, History, read_history
from acsrisk.store.layout import next_version, version_folders
from acsrisk.store.versioning import Facts, decide
from acsrisk.workflows.versions import prune


@pytest.fixture(scope="module")
def facts(toy):
    def changed(change=lambda spec: spec, hold=None):
        return Facts(Contract.of(change(toy.predictor.spec)), hold)

    return changed


@pytest.fixture
def model(tmp_path):
    return ModelFolder(tmp_path / "m")


def default_version(versions, promotion=None, runs=bool):
    entries = (Entry(promotion[0], newest=promotion[1]),) if promotion else ()
    return decide(versions, History(entries), runs).default


BREAKING = {
    "is gone": lambda s: with_feature(s, "sex", name="gender"),
    "another order": lambda s: replace(s, features=s.features[::-1]),
    "age has other units": lambda s: with_feature(s, "age", unit="mo"),
    "creatinine has other units": lambda s: with_feature(s, "creatinine", conversions={}),
    "other categories": lambda s: with_feature(s, "killip", categories=("4", "3", "2", "1")),
    "narrower range": lambda s: with_feature(s, "age", maximum=100),
    "now required": lambda s: with_feature(s, "sex", required=True),
    "no longer change": lambda s: with_feature(s, "creatinine", modifiable=False),
    "horizons differ": lambda s: replace(
        s, outcomes=(s.outcomes[0], replace(s.outcomes[1], horizon=3), *s.outcomes[2:])
    ),
    "drug is withdrawn": lambda s: replace(s, interventions=s.interventions[1:]),
}


@pytest.mark.parametrize("reason", BREAKING)
def test_a_breaking_version_is_passed_over(facts, reason):
    old, new = facts(), facts(BREAKING[reason])
    assert reason in " ".join(breaking_changes(old.contract, new.contract))
    assert default_version({1: old, 2: new}) == 1
    assert default_version({1: old, 2: new, 3: old}) == 3
    assert default_version({1: old, 2: new, 3: new}, (2, 2)) == 3


def test_a_more_lenient_version_takes_over(facts):
    lenient = facts(lambda s: with_feature(s, "age", maximum=120, required=False, label="Years"))
    assert default_version({1: facts(), 2: lenient}) == 2


def test_a_held_version_waits_and_a_rollback_holds(facts):
    same, held = facts(), facts(hold="Not yet.")
    assert default_version({1: same, 2: held}) == 1
    assert default_version({1: held}) is None
    assert default_version({1: same, 2: held}, (2, 2)) == 2
    assert default_version({1: same, 2: same, 3: same}, (2, 3)) == 2
    assert default_version({1: same, 3: same}, (2, 3)) == 1
    assert default_version({2: same, 3: same, 4: same}, (2, 3)) == 4
    assert default_version({1: same, 4: same}, (2, 3)) == 4
    assert default_version({4: same}, (2, 3)) == 4


def test_a_long_history_loads_only_the_newest(facts):
    asked = []
    default_version(dict.fromkeys(range(200), facts()), runs=lambda v: not asked.append(v))
    assert asked == [199]


@given(st.lists(st.tuples(st.sampled_from([100, 110, 120]), st.booleans()), max_size=8))
def test_skipping_loads_never_changes_the_choice(facts, history):
    versions = {
        n: facts(lambda s, most=most: with_feature(s, "age", maximum=most))
        for n, (most, _) in enumerate(history)
    }
    expected = None
    for version, (most, runs) in enumerate(history):
        if runs and (expected is None or most >= history[expected][0]):
            expected = version
    assert default_version(versions, runs=lambda version: history[version][1]) == expected


@pytest.mark.parametrize("harm", ["delete", "damage"])
def test_cleaning_up_the_first_version_does_not_release_one_in_other_units(model, harm):
    for kind in ("kg", "lb", "kg"):
        model.publish(kind)
    getattr(model, harm)(1)
    assert model.default == 3
    model.delete(3)
    assert model.default is None


def test_versions_copied_in_are_not_guessed_at(model):
    for kind in ("kg", "lb", "kg"):
        model.copy_in(kind)
    model.damage(1)
    assert model.default == 3
    model.delete(1)
    with pytest.raises(acsrisk.AcsriskError, match=r"Versions 2 and 3 would break.*promote"):
        acsrisk.load(model.folder)
    model.promote(3)
    assert model.default == 3


def test_a_version_that_was_rolled_back_from_never_returns(model):
    for _ in range(3):
        model.publish()
    model.promote(1)
    model.promote(model.publish(held=True))
    model.delete(4)
    assert (model.default, next_version(model.folder)) == (1, 5)


@pytest.mark.parametrize("file", ["promoted.json", "history.jsonl"])
def test_a_rollback_outlives_the_loss_of_either_file(model, file):
    model.publish(), model.publish()
    model.promote(1)
    (model.folder / file).unlink()
    assert model.default == 1


def test_the_default_does_not_fall_back_to_other_units(model):
    model.publish("kg")
    model.promote(model.publish("lb"))
    model.delete(2)
    assert model.default is None
    assert model.publish("lb") == model.default


def test_a_promotion_file_of_the_first_release_keeps_its_default(model):
    for _ in range(3):
        model.copy_in()
    (model.folder / "promoted.json").write_text(json.dumps({"version": 2, "newest": 3}))
    assert model.default == 2
    model.promote(model.publish(held=True))
    model.delete(4)
    assert model.default == 2


def test_a_torn_history_is_settled_by_a_promotion_and_never_rewritten(model):
    model.publish(), model.publish()
    file = model.folder / "history.jsonl"
    file.write_bytes(torn := file.read_bytes()[:-30])
    assert "Line 2 of history.jsonl is unreadable" in model.catalogue().fault
    assert model.default is None
    model.promote(2)
    assert model.default == 2 and file.read_bytes().startswith(torn)


def test_a_recorded_number_stands_for_one_bundle(model):
    model.publish(), model.publish()
    write_files(model.folder / "2", files(500))
    assert model.default == 1
    with pytest.raises(acsrisk.AcsriskError, match="stands for another bundle"):
        model.promote(2)


def test_pruning_records_versions_that_were_copied_in_before_it_removes_any(model):
    for kind in ("kg", "kg", "lb", "kg", "lb"):
        model.copy_in(kind)
    assert prune(model.folder, 1, SIGNATURE) == [1, 3]
    assert (list(version_folders(model.folder)), model.default) == ([2, 4, 5], 4)
    assert prune(model.folder, 0, SIGNATURE) == [2] and model.default == 4
    actions = [entry.action for entry in read_history(model.folder).entries]
    assert actions == ["released", "released", "held", "released", "held", *["pruned"] * 3]
