import numpy as np
import pytest
import xarray as xr
from design.cases import CONVEX, flat, make_case, random_fim, regression_fim, sample_values

from adaptive_oed.design import choose_design, score_design
from adaptive_oed.errors import InputError


def schedule(cells_by_time):
    coords = {"condition": ["default"], "assay": ["a0"], "time": list(cells_by_time)}
    return xr.DataArray([[list(cells_by_time.values())]], coords)


@pytest.fixture
def line():
    x = np.linspace(-1, 1, 5)
    return make_case(regression_fim(x, 1), times=x + 1)


def test_schedules_for_a_straight_line(line, tmp_path):
    # For symmetric schedules the D-efficiency is the root of the mean of x².
    score = score_design(schedule({0.5: 50, 1.5: 50}), *line)
    assert list(flat(score["design"])) == ["given", "optimal", "uniform", "random"]
    assert flat(score["efficiency"])[:3] == pytest.approx([0.5, 1, 0.5**0.5])
    assert list(flat(score["cells_to_match"])[:3]) == [200, 100, 142]
    assert flat(score["predicted_sd"].sel(design="given")) == pytest.approx([0.1, 0.2])
    assert 0 < score["efficiency"].sel(design="random") < 1
    score.to_netcdf(tmp_path / "score.nc")
    xr.testing.assert_identical(score, score_design(schedule({0.5: 50, 1.5: 50}), *line))


def test_a_singular_schedule_scores_zero(line):
    given = score_design(schedule({2.0: 100}), *line).sel(design="given")
    assert given["efficiency"] == 0
    assert given["cells_to_match"] == np.inf
    assert np.isinf(given["predicted_sd"]).all()
    assert "cannot identify" in given.notes


def test_monte_carlo_error_is_that_of_a_mean():
    fim = random_fim(0, 16, 6, 3)
    information, study = make_case(fim)
    score = score_design(schedule({0.0: 30, 2.0: 30, 3.0: 10}), information, study)
    given, optimal = np.log(sample_values(score["cells"].values.reshape(4, 6)[:2], fim, study))
    error = (given - optimal).std(ddof=1) / 4 * np.exp((given - optimal).mean())
    assert score["efficiency_error"].values[0] == pytest.approx(error)


@pytest.mark.parametrize("over_prior", [*CONVEX[1:], "expected-det", "maximin-efficiency"])
def test_the_chosen_design_scores_one(over_prior):
    assays = [{"cost_per_cell": 2}, {"cost_per_cell": 3}]
    settings = {"budget": 600, "over_prior": over_prior, "of_interest": ["k0", "k1"]}
    case = make_case(random_fim(1, 4, 6, 3), assays=assays, **settings)
    score = score_design(choose_design(*case)["cells"], *case)
    assert score["efficiency"].values[0] == pytest.approx(1, abs=1e-3)
    assert (score["efficiency"] <= 1).all()
    assert np.isfinite(score["efficiency_error"]).all()


@pytest.mark.parametrize(("cells", "named"), [({0.7: 5}, "time 0.7"), ({0.5: -1, 1: 9}, "negative")])
def test_bad_schedules_are_refused(line, cells, named):
    with pytest.raises(InputError, match=named):
        score_design(schedule(cells), *line)
