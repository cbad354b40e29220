"""Which version is the default, without files or threads."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acsrisk.store.layout import Promotion
from acsrisk.store.versioning import Contract, breaking_changes, default_version


def with_feature(spec, name, /, **changes):
    return replace(
        spec, features=tuple(replace(f, **changes) if f.name == name else f for f in spec.features)
    )


@pytest.fixture(scope="module")
def contract(toy):
    manifest = toy.predictor.manifest

    def changed(change=lambda spec: spec, held=False):
        return Contract.of(replace(manifest, spec=change(manifest.spec), held=held))

    return changed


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
def test_a_breaking_version_is_passed_over(contract, reason):
    old, new = contract(), contract(BREAKING[reason])
    assert reason in " ".join(breaking_changes(old, new))
    assert default_version({1: old, 2: new}, None, bool) == 1
    assert default_version({1: old, 2: new, 3: old}, None, bool) == 3
    assert default_version({1: old, 2: new, 3: new}, Promotion(2, 2), bool) == 3


def test_a_more_lenient_version_takes_over(contract):
    lenient = contract(lambda s: with_feature(s, "age", maximum=120, required=False, label="Years"))
    assert default_version({1: contract(), 2: lenient}, None, bool) == 2


def test_a_held_version_waits_and_a_rollback_holds(contract):
    same, held = contract(), contract(held=True)
    assert default_version({1: same, 2: held}, None, bool) == 1
    assert default_version({1: held}, None, bool) is None
    assert default_version({1: same, 2: held}, Promotion(2, 2), bool) == 2
    assert default_version({1: same, 2: same, 3: same}, Promotion(2, 3), bool) == 2
    assert default_version({1: same, 3: same}, Promotion(2, 3), bool) == 1
    assert default_version({2: same, 3: same, 4: same}, Promotion(2, 3), bool) == 4


def test_a_long_history_loads_only_the_newest(contract):
    asked = []
    default_version(dict.fromkeys(range(200), contract()), None, lambda v: not asked.append(v))
    assert asked == [199]


@given(st.lists(st.tuples(st.sampled_from([100, 110, 120]), st.booleans()), max_size=8))
def test_skipping_loads_never_changes_the_choice(contract, history):
    contracts = {
        n: contract(lambda s, most=most: with_feature(s, "age", maximum=most))
        for n, (most, _) in enumerate(history)
    }
    expected = None
    for version, (most, runs) in enumerate(history):
        if runs and (expected is None or most >= history[expected][0]):
            expected = version
    assert default_version(contracts, None, lambda version: history[version][1]) == expected
