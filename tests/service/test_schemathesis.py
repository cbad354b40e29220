"""Requests generated from openapi.yaml, against a real service."""

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from acsrisk.service.api.contract import EXAMPLES, openapi_document

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
ROUTES = [(path, *methods) for path, methods in openapi_document()["paths"].items()]


@pytest.mark.parametrize(("path", "method"), ROUTES)
def test_no_500_and_no_answer_outside_the_contract(demo_server, root, path, method):
    operation = schemathesis.openapi.from_path(root / "openapi.yaml")[path][method]
    example, statuses = EXAMPLES.get(operation.definition.raw["operationId"], {}), set()
    modes = list(GenerationMode) if "{name}" in path else [GenerationMode.POSITIVE]
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

    @settings(max_examples=40 if example else 5)
    @given(case=cases)
    def call(case):
        # As generated; then on a real model; then with ever more of a request that it answers,
        # since a random name never gets past the first check.
        for step in range(4 if "{name}" in path else 1):
            if step:
                case.path_parameters, case.query = {"name": "stemi-30d"}, {}
            if step > 1 and isinstance(case.body, dict):
                case.body = case.body | example if step == 2 else example
            url = f"http://127.0.0.1:{demo_server.port}"
            statuses.add(case.call_and_validate(base_url=url, checks=CHECKS).status_code)

    call()
    assert statuses >= ({200, 404, 422} if example else {200})
