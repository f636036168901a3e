"""Singular and badly scaled information."""

import numpy as np
import pytest
from design.cases import CONVEX, CRITERIA, flat, make_case, random_fim, regression_fim

from adaptive_oed.design import choose_design
from adaptive_oed.errors import InputError


def has_nan(design):
    return any(np.isnan(variable).any() for variable in design.data_vars.values())


@pytest.mark.parametrize("over_prior", CONVEX[1:])
def test_d_optimum_survives_any_change_of_parameters(over_prior):
    fim = random_fim(5, 6, 12, 4)
    fim[:, 0] = 0
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    change = np.diag([1e-9, 1, 1e3, 1e12]) @ rotation @ np.diag([1e-5, 1, 1, 1])
    plain, warped = (
        choose_design(*make_case(matrices, cells=1000, over_prior=over_prior))
        for matrices in (fim, change @ fim @ change.T)
    )
    np.testing.assert_allclose(warped["weights"], plain["weights"], atol=1e-4)
    assert warped["efficiency_bound"] > 0.999
    assert "barely identify" in warped.notes


@pytest.mark.parametrize("over_prior", CONVEX[1:])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_confounded_parameters_are_named_and_the_rest_designed_for(criterion, over_prior):
    fim = random_fim(6, 3, 8, 3)
    # Only the sum of the last two parameters matters.
    split = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 0.5**0.5], [0, 0, 0.5**0.5]])
    settings = {"cells": 1000, "criterion": criterion, "over_prior": over_prior}
    reduced = choose_design(*make_case(fim, **settings))
    design = choose_design(*make_case(split @ fim @ split.T, **settings))
    np.testing.assert_allclose(design["weights"], reduced["weights"], atol=1e-4)
    assert float(design["criterion_value"]) == pytest.approx(float(reduced["criterion_value"]))
    assert "cannot identify a joint change of ln k2, ln k3 in the ratio 1 : -1" in design.notes
    assert list(np.isinf(design["predicted_sd"])) == [False, False, True, True]
    assert not has_nan(design)


@pytest.mark.parametrize("over_prior", CONVEX[1:])
def test_a_nuisance_parameter_without_information_is_harmless(over_prior):
    fim = random_fim(7, 3, 8, 3)
    settings = {"cells": 500, "of_interest": ["k0"], "over_prior": over_prior}
    padded = choose_design(*make_case(np.pad(fim, [(0, 0), (0, 0), (0, 1), (0, 1)]), **settings))
    assert list(flat(padded["cells"])) == list(flat(choose_design(*make_case(fim, **settings))["cells"]))
    assert "cannot identify k3" in padded.notes


def test_a_sample_without_information_is_left_out():
    fim = random_fim(8, 4, 6, 2)
    fim[1] = 0
    design = choose_design(*make_case(fim, cells=100, over_prior="minimax"))
    others = choose_design(*make_case(fim[[0, 2, 3]], cells=100, over_prior="minimax"))
    assert list(flat(design["cells"])) == list(flat(others["cells"]))
    assert "At 1 of 4 parameter samples" in design.notes


@pytest.mark.parametrize("candidates", [4, 50])
def test_no_information_at_all(candidates):
    fim = np.zeros((2, candidates, 2, 2))
    with pytest.raises(InputError, match="no candidate can identify k0, k1"):
        choose_design(*make_case(fim, cells=100))
    design = choose_design(*make_case(fim, cells=100, prior_information=True))
    assert (design["cells"] == 100 // candidates).all()
    assert "No candidate carries any information" in design.notes


def test_faint_information_still_decides_the_design():
    fim = 1e-9 * regression_fim(np.linspace(-1, 1, 5), 1)[..., 1:, 1:] * np.arange(5)[:, None, None]
    design = choose_design(*make_case(fim, cells=100, prior_information=True))
    assert list(flat(design["cells"])) == [0, 0, 0, 0, 100]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_as_few_cells_as_parameters(criterion):
    fim = regression_fim(np.linspace(-1, 1, 9), 2)
    assert list(np.flatnonzero(choose_design(*make_case(fim, cells=3, criterion=criterion))["cells"])) == [0, 4, 8]
    starved = choose_design(*make_case(fim, cells=2, criterion=criterion))
    assert starved["efficiency_bound"] == 0
    assert "too few cells" in starved.notes
    assert not has_nan(starved)


def test_malformed_information_is_refused():
    fim = random_fim(0, 2, 3, 2)
    with pytest.raises(InputError, match=r"expected \(2, 2, 2\)"):
        choose_design(*make_case(fim, cells=10), collected=np.zeros((3, 2, 2)))
    fim[0, 1, 0, 0] = np.nan
    with pytest.raises(InputError, match="NaN"):
        choose_design(*make_case(fim, cells=10))


@pytest.mark.parametrize("seed", range(4))
def test_candidates_of_very_different_strength_are_certified(seed):
    strength = np.exp(6 * np.random.default_rng(seed).normal(size=(8, 20, 1, 1)))
    case = make_case(strength * random_fim(seed, 8, 20, 2), cells=1000, over_prior="minimax", of_interest=["k0"])
    assert choose_design(*case)["weights_efficiency_bound"] > 0.999
