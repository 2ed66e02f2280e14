"""The vector arithmetic under the blocked sweep."""

import numpy as np
from scipy import stats

from parsimix.numerics import lanes
from parsimix.numerics.compiler import kernel


@kernel
def _evaluate(positive, logs, exps, uniforms):
    for row in range(len(positive)):
        lanes.store(logs, row, lanes.log(lanes.load(positive, row)))
        lanes.store(exps, row, lanes.exp(0.0 - lanes.load(positive, row)))
        lanes.store(uniforms, row, lanes.uniforms(12345, row * lanes.TILE))


def test_log_exp_and_uniforms():
    positive = np.geomspace(1e-200, 699, 3000 * lanes.TILE).reshape(-1, lanes.TILE)
    logs, exps, uniforms = (np.empty_like(positive) for _ in range(3))
    _evaluate(positive, logs, exps, uniforms)
    np.testing.assert_allclose(logs, np.log(positive), rtol=1e-14, atol=1e-15)
    np.testing.assert_allclose(exps, np.exp(-positive), rtol=2e-13)
    flat = uniforms.ravel()
    assert stats.kstest(flat, "uniform").pvalue > 1e-3
    for lag in (1, lanes.TILE):
        assert abs(np.corrcoef(flat[lag:], flat[:-lag])[0, 1]) < 4 / len(flat) ** 0.5
