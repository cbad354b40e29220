"""What users stored with a release opens in every later one. Files under stored/ never change."""

import json
from pathlib import Path

import pytest
from helpers.answers import risks

import acsrisk
from acsrisk.schemas.spec import read_spec


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("stored/*")), ids=lambda path: path.name
)
def test_a_stored_bundle_and_spec_still_open_and_answer_the_same(folder):
    expected, model = (
        json.loads((folder / "expected.json").read_text()),
        acsrisk.load(folder / "toy"),
    )
    request = expected["request"]
    assert model.predict(**request)["imputed"] == expected["imputed"]
    if folder.name == "format-1":
        # Its stored risks are those of the complete patient with the values that were listed.
        request["features"] |= {own["feature"]: own["numericValue"] for own in expected["imputed"]}
    answer = model.scenarios(**request)
    found = {"now": answer} | {scenario["name"]: scenario for scenario in answer["scenarios"]}
    assert found.keys() == expected["risks"].keys()
    for name, stored in expected["risks"].items():
        assert list(risks(found[name])) == pytest.approx(stored, abs=1e-5)
    assert read_spec(folder / "spec.toml").outcomes == model.predictor.spec.outcomes
