"""Declared directions, and calibration within the levels of features."""

from typing import get_args

import numpy as np
import pytest
import torch
from helpers.cohorts import QUICK, mixed_frame, plain_spec, spec_from
from marshmallow import ValidationError
from scipy.special import expit

from acsrisk.evaluation.levels import check_levels
from acsrisk.export.directions import largest_breaks, verify_directions
from acsrisk.export.graphs import with_gaps
from acsrisk.models.fitting import fit
from acsrisk.models.level_terms import fit_level_terms
from acsrisk.models.networks import Network
from acsrisk.models.preparation import prepare
from acsrisk.models.training import run
from acsrisk.schemas.cohort import Cohort
from acsrisk.schemas.manifest import BundleError
from acsrisk.schemas.settings import Architecture

# In the cohort, n0, n1 and category a raise the risk: the spec is wrong about n0 and c0.
DIRECTED = """
name = "directed"
outcomes = [{ name = "event", column = "event" }]
features = [
  { name = "n0", minimum = -9, maximum = 9, direction = "lowers" },
  { name = "n1", minimum = -9, maximum = 9, direction = "raises" },
  { name = "n2", minimum = -9, maximum = 9 },
  { name = "c0", categories = ["a", "b", "c", "unseen"], direction = "raises", order = ["a", ["b", "c"], "unseen"] },
  { name = "c1", categories = ["a", "b", "c"], direction = "raises", order = ["b", "c"] },
  { name = "c2", categories = ["a", "b", "c"] },
]
"""  # noqa: E501


def breaks(network, prepared, rows):
    rows = with_gaps(rows, np.random.default_rng(0))
    distributions = prepared.imputer.distributions
    return largest_breaks(prepared.features, distributions, lambda r: run(network, r), rows)


@pytest.mark.parametrize("linear_skip", [True, False])
@pytest.mark.parametrize("architecture", get_args(Architecture))
def test_no_parameters_can_break_a_direction(cohort_of, architecture, linear_skip):
    spec = spec_from(DIRECTED, network={"architecture": architecture, "linear_skip": linear_skip})
    rows = cohort_of(mixed_frame(200), spec).rows
    prepared = prepare(spec, rows, np.random.default_rng(0))
    torch.manual_seed(0)
    network = Network(spec.features, prepared.imputer.distributions, rows, 3, spec.network).eval()
    for parameter in network.parameters():
        parameter.data += 0.5 * torch.randn_like(parameter)
    assert max(breaks(network, prepared, rows).values()) > 0.1
    network.keep_directions()
    assert max(breaks(network, prepared, rows).values()) < 1e-4


def test_training_follows_a_direction_even_against_the_data_and_learns_the_rest(cohort_of):
    spec = spec_from(DIRECTED + QUICK)
    cohort = cohort_of(mixed_frame(1500), spec)
    fitted = fit(spec, cohort, 0)
    assert max(breaks(fitted.network, fitted.preparation, cohort.rows).values()) < 1e-5
    usual, raised, unordered = run(
        fitted.network, np.array([[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1], [0, 0, 0, 1, 0, 1]])
    )
    assert raised - usual > 0.4 and unordered - usual > 0.8


def test_weights_that_go_against_a_direction_are_refused_by_name(cohort_of):
    spec = spec_from(DIRECTED)
    rows = cohort_of(mixed_frame(200), spec).rows
    distributions = prepare(spec, rows, np.random.default_rng(0)).imputer.distributions
    verify_directions(spec.features, distributions, lambda r: expit(r[:, [1]] - r[:, [0]]), rows)
    with pytest.raises(BundleError, match="against the direction of c0"):
        verify_directions(
            spec.features, distributions, lambda r: 0.5 - (r[:, [3]] == 2) / 100, rows
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('direction = "raises", order = ["b", "c"]', 'order = ["b", "c"]', "needs a direction"),
        ('order = ["b", "c"]', 'order = ["b", "d"]', "lists d"),
        ('order = ["b", "c"]', 'order = ["b", ["b", "c"]]', "once at most"),
        ('"lowers"', '"lowers", modifiable = true, better = "lower"', "`better` is wrong"),
        ('"lowers"', '"down"', "raises, lowers"),
    ],
)
def test_a_direction_that_makes_no_sense_is_an_error_in_the_spec(old, new, message):
    with pytest.raises(ValidationError, match=message):
        spec_from(DIRECTED.replace(old, new))


@pytest.fixture
def known_risks(cohort_of):
    """A cohort with its true logits, in which c0 being a is the strongest factor."""
    frame, rng = mixed_frame(6000), np.random.default_rng(3)
    spec = plain_spec(frame)
    rows = cohort_of(frame, spec).rows
    logits = (rows[:, 0] + 0.5 * rows[:, 1] + 2 * (rows[:, 3] == 0) - 2.5)[:, None]
    labels, numbers = 1.0 * (rng.random(logits.shape) < expit(logits)), np.arange(len(rows))
    cohort = Cohort(rows, labels, np.ones_like(labels), numbers, numbers)
    return cohort, logits, prepare(spec, rows, rng).imputer


def test_a_flattened_factor_is_found_and_restored(known_risks):
    cohort, logits, imputer = known_risks
    flattened = logits - (cohort.rows[:, [3]] == 0) + 1 / 3
    restored = fit_level_terms(flattened, cohort, imputer).applied(flattened, cohort.rows)
    assert np.abs(restored - logits).mean() < 0.1 < 0.4 < np.abs(flattened - logits).mean()
    for found, is_off in ((flattened, True), (restored, False)):
        (checks,) = check_levels(expit(found), cohort, imputer.features, np.ones(6))
        assert any(c.largest_deviation > c.chance_limit for c in checks) == is_off


def test_a_calibrated_model_gets_no_term(known_risks):
    cohort, logits, imputer = known_risks
    assert not fit_level_terms(logits, cohort, imputer).terms.any()
