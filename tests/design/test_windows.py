import numpy as np
import pandas as pd
import pytest
from design.birth_death import birth_death, exact_fim, log_det
from scipy import optimize

import adaptive_oed as oed
from adaptive_oed.data import Cells, Snapshot
from adaptive_oed.design import choose_design
from adaptive_oed.information import compute_information
from adaptive_oed.information.curves import compute_curves
from adaptive_oed.planning import plan_experiment
from hpc.ranks import Pool


def least(loss, low, high):
    return optimize.minimize_scalar(loss, bounds=(low, high), options={"xatol": 1e-8})


@pytest.mark.parametrize("records", ["distribution", "mean", "mean-variance"])
def test_the_time_derivative_is_exact(records):
    theta, times = np.array([[8, 1], [3, 0.5]]), np.array([0.2, 1, 3])
    study = birth_death(assay={"records": records, "noise": {"efficiency": 0.5}})
    exact = (exact_fim(theta, times + 1e-5) - exact_fim(theta, times - 1e-5)) / 2e-5 / 2
    np.testing.assert_allclose(compute_curves(study, theta, times, Pool())["slope"][:, 0, 0], exact, atol=1e-3)


@pytest.mark.parametrize("over_prior", ["local", "expected"])
def test_free_and_equidistant_times_match_the_closed_form(over_prior):
    design = oed.design_experiment(birth_death(window=[0, 8], time_points=4, over_prior=over_prior))
    theta, table = design["theta"].values, oed.design_table(design)
    best = least(lambda time: -log_det(theta, [time, 8], [500, 500]).mean(), 0.1, 4)
    np.testing.assert_allclose(table["time"], [best.x, 8], rtol=1e-3)
    assert list(table["cells"]) == [500, 500]
    assert design["criterion_value"] == pytest.approx(-best.fun, abs=1e-3)
    assert design["efficiency_bound"] > 0.999 and design["interpolation_error"] < 1e-4
    regular = least(lambda step: -log_det(theta, step * np.arange(1, 5), [250] * 4).mean(), 0.1, 2)
    assert design["equidistant_efficiency"] == pytest.approx(np.exp((best.fun - regular.fun) / 2), rel=1e-3)


def test_coinciding_times_merge(configs):
    study = oed.load_study(
        configs / "crystallization.toml", overrides=["design.over_prior=local", "solver.cache=false"]
    )
    design = oed.design_experiment(study)
    assert oed.design_table(design)["time"].item() == pytest.approx(0.4179, abs=2e-4)
    assert np.exp(design["criterion_value"]) / 1e6 == pytest.approx(0.49155, rel=1e-4)


def test_many_equal_samples_all_reach_the_best_peak(configs):
    overrides = ["design.over_prior=local", "design.time_points=8", "design.max_cells_per_sample=125"]
    study = oed.load_study(configs / "crystallization.toml", overrides=[*overrides, "solver.cache=false"])
    np.testing.assert_allclose(oed.design_table(oed.design_experiment(study))["time"], [0.4179] * 8, atol=0.05)


def test_a_gap_is_kept_exactly():
    table = oed.design_table(oed.design_experiment(birth_death(window=[0, 2], min_gap=1.83, over_prior="local")))
    np.testing.assert_allclose(table["time"], [0.17, 2], atol=1e-4)
    assert table["time"].diff().min() >= 1.83


@pytest.mark.parametrize(
    "design",
    [
        {"criterion": "E", "over_prior": "minimax"},
        {"criterion": "A", "of_interest": ["g"], "over_prior": "expected-fim"},
        {"over_prior": "maximin-efficiency", "time_points": 2},
        {"cells": None, "budget": 900, "assay": {"cost_per_time_point": 100}, "min_cells_per_sample": 50},
        {"time_points": 1, "prior_information": True},
    ],
)
def test_no_fine_grid_does_better(design):
    found = oed.design_experiment(birth_death(window=[0, 8], samples=4, **design))
    study = birth_death(times=np.linspace(0.05, 8, 160).tolist(), samples=4, **design)
    sign = -1 if design.get("criterion") == "A" else 1
    grid = oed.design_experiment(study)["criterion_value"]
    assert sign * (found["criterion_value"] - grid) > -3e-4 * abs(grid)


def test_collected_cells_steer_the_times():
    earlier = Cells((Snapshot("default", "count", 8.0, "", np.array([[8]]), np.array([100_000])),))
    design = plan_experiment(birth_death(window=[0, 8], over_prior="local"), Pool(), cells=earlier)
    best = least(lambda time: -log_det([8, 1], [time, 8], [1000, 100_000])[0], 0.1, 4)
    assert oed.design_table(design)["time"].item() == pytest.approx(best.x, rel=2e-3)


@pytest.mark.external
def test_the_biosensor_reaches_the_independent_answer(shared):
    study = oed.load_study(shared / "studies/hog1_biosensor.toml", overrides=["solver.cache=false"])
    theta = np.unique(pd.read_csv(shared / "reference/biosensor_fim.csv")["tau2"])[:, None]
    information = compute_information(study, theta, np.array(study.design.times), Pool())
    for genes, sd in ((["STL1", "CTT1"], 11.22), (["CTT1"], 15.16)):
        design = choose_design(information.sel(condition=genes), study)
        assert design["predicted_sd"].item() == pytest.approx(sd, abs=0.01)
