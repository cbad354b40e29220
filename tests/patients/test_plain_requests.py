"""A request read straight from its JSON gets the answer that the encoder would give it."""

import json

import numpy as np
import pytest
from helpers.cohorts import TOY_PATIENT
from hypothesis import given
from hypothesis import strategies as st

from acsrisk.patients.plain_requests import PlainRequests
from acsrisk.schemas.features import Feature

ODD_VALUES = [None, True, False, 0, 1, 2.5, -1, 70, 1e300, "70", "yes", "Male", "", "<5", [], {}]
features = st.builds(
    lambda changes, absent: {k: v for k, v in (TOY_PATIENT | changes).items() if k not in absent},
    st.dictionaries(
        st.sampled_from([*TOY_PATIENT, "agee"]), st.sampled_from(ODD_VALUES), max_size=1
    ),
    st.sets(st.sampled_from(list(TOY_PATIENT))),
)
patients = st.fixed_dictionaries(
    {"features": features},
    optional={
        "id": st.sampled_from([None, 0, "a", "", "urn:1", True, 1.5]),
        "units": st.sampled_from([None, {}, {"creatinine": "umol/L"}]),
        "history": st.sampled_from([None, []]),
    },
)


def plain_answer(model, body):
    batch = model.read_plain("predictions/batch", body.encode())
    return batch and model.answer("predictions/batch", batch)


@given(st.lists(patients, max_size=2))
def test_it_answers_as_the_encoder_does_or_not_at_all(toy, some):
    assert plain_answer(toy, json.dumps({"patients": some})) in (None, toy.predict_batch(some))


@given(patients)
def test_one_patient_is_read_as_the_encoder_would_or_not_at_all(toy, sent):
    plain = toy.read_plain("predictions", json.dumps(sent).encode())
    if plain is not None:
        by_encoder, by_decoder = toy.answer_each("predictions", [sent, plain])
        assert getattr(by_decoder, "errors", by_decoder) == getattr(
            by_encoder, "errors", by_encoder
        )


@pytest.mark.parametrize("categories", [("no", "yes"), ("yes", "no"), ("never", "no", "yes")])
@pytest.mark.parametrize("value", [True, False, "yes", "no", None])
def test_an_answer_gets_its_own_index_in_any_order_of_the_categories(categories, value):
    feature = Feature("smoker", categories=categories)
    body = json.dumps({"features": {"smoker": value}}).encode()
    patient = PlainRequests([feature], 1).patient(body)
    if patient is None:
        assert isinstance(value, bool) and categories != ("no", "yes")
    else:
        np.testing.assert_equal(patient.row, [np.nan if value is None else feature.encode(value)])


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ("18", True),
        ("110.0", True),
        ("17", False),
        ("111", False),
        ("70.5", False),
        ("1e999", False),
    ],
)
def test_a_number_is_plain_only_if_it_is_valid(text, is_plain):
    reader = PlainRequests([Feature("age", minimum=18, maximum=110, integer=True)], 1)
    patient = reader.patient(b'{"features": {"age": %b}}' % text.encode())
    assert (patient is not None) == is_plain


def test_it_takes_what_jackson_writes_and_a_patient_who_is_refused(toy):
    unset = {"units": None, "history": [], "date": None}
    some = [
        {"id": 7, "features": TOY_PATIENT | {"smoker": True, "bmi": None}} | unset,
        {"id": "b", "features": {"bmi": 30}},
        {"features": TOY_PATIENT},
    ]
    answer = plain_answer(toy, json.dumps({"patients": some, "units": {}}))
    assert answer == toy.predict_batch(some) and "errors" in answer["results"][1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"age": 70', '"age": 20, "age": 70'),
        ('"age": 70', '"age": null, "\\u0061ge": 70'),
        ('{"features"', '{"id": 1, "id": 2, "features"'),
        ('{"features"', '{"features": {}, "features"'),
        ('{"patients"', '{"patients": [], "patients"'),
    ],
)
def test_a_repeated_key_is_still_refused(client, old, new):
    body = json.dumps({"patients": [{"features": TOY_PATIENT}]}).replace(old, new)
    answer = client.post(
        "/api/v1/models/toy/predictions/batch", data=body, content_type="application/json"
    )
    assert answer.status_code == 422 and answer.json["errors"][0]["code"] == "DUPLICATE_FIELD"


@pytest.mark.parametrize("first", ['"age": 20', '"age": null', '"\\u0061ge": 70'])
def test_a_repeated_key_of_one_patient_is_still_refused(client, first):
    body = json.dumps({"features": TOY_PATIENT}).replace('"age": 70', f'{first}, "age": 70')
    answer = client.post(
        "/api/v1/models/toy/predictions", data=body, content_type="application/json"
    )
    assert answer.status_code == 422 and answer.json["errors"][0]["code"] == "DUPLICATE_FIELD"
