"""Convergence orders, on fixed steps and a fixed finite space, against dense linear algebra."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from scipy.integrate import solve_ivp
from studies import lognormal, make_study

from adaptive_oed.model import Model
from hpc.accuracy import Accuracy
from hpc.group import Group
from hpc.methods.expansion import _short
from hpc.methods.exponential import Exponential
from hpc.methods.implicit import Implicit
from hpc.workspace import Workspace


def flipping_error(engine, method, steps):
    reactions = {"Off -> On": "k * (1 + sin(2 * t))", "On -> Off": "1 + t"}
    model = Model(
        make_study(reactions, {"Off": 1, "On": 0}, {"k": lognormal(2)}, [1], engine=engine), sensitivities=True
    )
    plan = model.solver.plan()._replace(method=method)
    lanes = model.solver.lanes if method is Implicit else 1
    work = Workspace(plan, model.parameters(np.full((lanes, 1), 2.0), [0] * lanes), 1.0, Accuracy(1e-9, 1e-9), Group())
    for start in np.arange(steps) / steps:
        work.method.attempt(lambda part, start=start: work.laws.at(start + part / steps), 1 / steps, np.empty(0))
        work.method.accept(1.0)
    found = work.method.block[work.space.counts[:, 1] == 1][0, :, 0]
    work.close()

    def slope(t, y):
        up = 2 * (1 + np.sin(2 * t))
        return up * (1 - y[0]) - (1 + t) * y[0], up * (1 - y[0]) - (up + 1 + t) * y[1]

    return np.abs(found - solve_ivp(slope, (0, 1), [0, 0], "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]).max()


@pytest.mark.parametrize("method", [Implicit, Exponential])
def test_the_order_is_four(engine, method):
    coarse, fine = (flipping_error(engine, method, steps) for steps in (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(("reach", "terms"), [(0.3, 6), (5, 10), (30, 22), (100, 40)])
def test_a_short_series_has_order_four_and_damps(reach, terms):
    series, error = map(Chebyshev, _short(float(reach), terms, True))
    np.testing.assert_allclose([series.deriv(k)(1) for k in range(5)], float(reach) ** np.arange(5), rtol=1e-7)
    x = np.cos(np.linspace(0, np.pi, 1000))
    assert np.abs(series(x)).max() <= 1 + 1e-12
    assert np.abs(series(x) - np.exp(reach * (x - 1))).max() < min(np.abs(error(x)).max(), 0.01)
