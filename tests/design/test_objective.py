import numpy as np
import pytest
from design.cases import CRITERIA, make_case, random_fim, value

from adaptive_oed.design.problem import read_problem


@pytest.mark.parametrize("of_interest", [None, ["k3", "k1"]])
@pytest.mark.parametrize("over_prior", ["expected", "expected-fim", "expected-det", "minimax"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_merit_and_its_derivatives(criterion, over_prior, of_interest):
    fim, collected = random_fim(0, 3, 5, 4), random_fim(1, 3, 1, 4)[:, 0]
    settings = {"criterion": criterion, "over_prior": over_prior, "of_interest": of_interest}
    information, study = make_case(fim, prior_information=True, **settings)
    objective, _ = read_problem(information, study, collected).objective(10)
    cells = np.array([1.0, 3, 2, 0.5, 4])
    assert np.exp(objective.merit(cells)) == pytest.approx(value(cells, fim, study, collected), rel=1e-9)

    smooth, steps = objective.softened(0.05), 1e-5 * np.eye(5)
    near = smooth.expand(cells)
    assert near.merit >= objective.merit(cells) - 1e-12
    slopes = (smooth.merit(cells + steps) - smooth.merit(cells - steps)) / 2e-5
    np.testing.assert_allclose(near.gradient, slopes, atol=1e-8)
    if objective.concave:
        bends = [smooth.expand(cells - h).gradient - smooth.expand(cells + h).gradient for h in steps]
        np.testing.assert_allclose(near.curvature(np.arange(5)), np.array(bends) / 2e-5, atol=1e-8)
