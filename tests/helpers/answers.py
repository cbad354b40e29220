"""Short ways to read answers."""

import numpy as np
import pytest

import acsrisk


def risks(answer):
    return np.array([outcome["risk"] for outcome in answer["outcomes"]])


def by_name(items, key="name"):
    return {item[key]: item for item in items}


def without(features, *names):
    return {name: value for name, value in features.items() if name not in names}


def refusal(call, *arguments, **members):
    """The errors of a call that must be refused."""
    with pytest.raises(acsrisk.Refusal) as raised:
        call(*arguments, **members)
    return raised.value.errors


def refused(call, *arguments, **members):
    return [(error["field"], error["code"]) for error in refusal(call, *arguments, **members)]
