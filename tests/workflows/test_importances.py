"""A manifest's importances, for functions whose true ones are known."""

import numpy as np
import pytest

from acsrisk.workflows.manifest import _importances


def test_a_wide_model_gets_few_passes_and_its_rare_features_keep_their_share():
    rng = np.random.default_rng(0)
    chances = np.resize([0.5, 0.02], 400)
    rows = 1.0 * (rng.random((1000, 400)) < chances)
    effects, passes = rng.uniform(size=400), []

    def risks(asked):
        passes.append(len(asked))
        return asked @ effects[:, None] / 400

    moved = effects * (rows != np.roll(rows, 1, axis=0)).sum(axis=0)
    assert _importances(risks, rows) == pytest.approx(moved / moved.sum(), abs=1e-6)
    assert sum(passes) < 50_000
