"""Optimal designs against closed forms, brute force, an independent optimiser and published answers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from design.cases import (
    CONVEX,
    CRITERIA,
    DIMS,
    all_designs,
    flat,
    make_case,
    random_fim,
    regression_fim,
    sample_values,
    value,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from adaptive_oed.design import choose_design, design_table
from adaptive_oed.study import load_study


@pytest.mark.parametrize(
    ("settings", "cells"),
    [
        ({"criterion": "D"}, [200, 200, 200]),
        ({"criterion": "A"}, [150, 300, 150]),
        ({"criterion": "E"}, [120, 360, 120]),
        ({"of_interest": ["k2"]}, [150, 300, 150]),
        ({"of_interest": ["k1"]}, [300, 0, 300]),  # a singular optimum
    ],
)
def test_quadratic_regression(settings, cells):
    x = np.linspace(-1, 1, 101)
    design = choose_design(*make_case(regression_fim(x, 2), cells=600, **settings))
    assert list(flat(design["cells"])[[0, 50, 100]]) == cells
    assert design["efficiency_bound"] > 0.999


def test_result_describes_the_design(tmp_path):
    fim = np.array([[np.diag([4.0, 0]), np.diag([0, 1.0]), np.zeros((2, 2))]])
    design = choose_design(*make_case(fim, cells=90, criterion="A"))
    table = design_table(design)
    assert table.to_dict("list") == {
        "condition": ["default"] * 2,
        "assay": ["a0"] * 2,
        "time": [0, 1],
        "cells": [30, 60],
    }
    assert design["criterion_value"] == pytest.approx(1 / 120 + 1 / 60)
    assert flat(design["predicted_sd"]) == pytest.approx([120**-0.5, 60**-0.5])
    assert float(design["uniform_efficiency"]) == pytest.approx(0.6)
    assert design["uniform_cells_to_match"] == 150
    design.to_netcdf(tmp_path / "design.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "design.nc"), design)


def test_earlier_data_and_the_prior_steer_the_design():
    fim = np.array([[np.diag([1.0, 0]), np.diag([0, 0.5])]])
    case = make_case(fim, cells=100, prior_information=True)
    # D-optimal where 4 + 40 + n₀ = 8 + n₁.
    assert list(flat(choose_design(*case, collected=np.diag([40.0, 0])[None])["cells"])) == [32, 68]


@pytest.mark.parametrize("of_interest", [None, ["k0", "k2"]])
@pytest.mark.parametrize("over_prior", [*CONVEX, "expected-det"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_bound_holds_against_every_whole_design(criterion, over_prior, of_interest):
    fim = random_fim(2, 1 if over_prior == "local" else 4, 5, 3)
    settings = {"criterion": criterion, "over_prior": over_prior, "of_interest": of_interest}
    information, study = make_case(fim, cells=9, prior_information=True, **settings)
    design = choose_design(information, study)
    efficiency = value(flat(design["cells"]), fim, study) / value(all_designs(5, 9), fim, study).max()
    assert design["efficiency_bound"] <= efficiency + 1e-9
    assert efficiency > 0.99
    convex = (criterion, over_prior) != ("D", "expected-det")
    assert design["weights_efficiency_bound"] > 0.999 if convex else "not a convex" in design.notes


@pytest.mark.parametrize("criterion", CRITERIA)
def test_maximin_efficiency_matches_slsqp(criterion):
    fim = random_fim(3, 3, 6, 3, rank=3) * np.array([1, 30, 900])[:, None, None, None]
    information, study = make_case(fim, cells=10**6, criterion=criterion, over_prior="maximin-efficiency")

    def best_worst(values):
        constraints = [
            {"type": "eq", "fun": lambda z: z[1:].sum() - 1},
            {"type": "ineq", "fun": lambda z: np.log(values(z[1:])) - z[0]},
        ]
        bounds = [(None, None)] + [(0, 1)] * 6
        found = minimize(lambda z: -z[0], np.full(7, 1 / 6), bounds=bounds, constraints=constraints, tol=1e-10)
        return np.exp(found.x[0])

    own = [best_worst(lambda w, s=s: sample_values(w, fim[[s]], study)) for s in range(3)]
    design = choose_design(information, study)
    expected = best_worst(lambda w: sample_values(w, fim, study) / own)
    assert float(design["criterion_value"]) == pytest.approx(expected, rel=2e-4)
    assert design["efficiency_by_sample"][design["worst_sample"]] == design["criterion_value"]
    assert design["efficiency_bound"] > 0.999


@given(
    seed=st.integers(0, 10**6),
    candidates=st.integers(4, 80),
    size=st.integers(2, 4),
    criterion=st.sampled_from(CRITERIA),
    over_prior=st.sampled_from(CONVEX[1:]),
    of_interest=st.sampled_from([None, ["k0"], ["k0", "k1"]]),
    cells=st.sampled_from([50, 10**9]),
)
def test_weights_are_certified(seed, candidates, size, **settings):
    design = choose_design(*make_case(random_fim(seed, 3, candidates, size, rank=1), **settings))
    assert design["weights_efficiency_bound"] > 0.999
    assert design["cells"].sum() == settings["cells"]


def test_greedy_search_adds_the_best_cell_each_time():
    fim = random_fim(4, 2, 6, 3)
    information, study = make_case(fim, cells=25, search="greedy", prior_information=True)
    cells = np.zeros(6)
    for _ in range(25):
        cells[np.argmax(value(cells + np.eye(6), fim, study))] += 1
    assert list(flat(choose_design(information, study)["cells"])) == list(cells)


@pytest.mark.external
def test_published_stl1_design(shared, configs):
    study = load_study(configs / "hog1_figure3.toml")
    table = pd.read_csv(shared / "reference/hog1_fim_published.csv").query("gene == 'STL1' and NaCl == 0.2")
    names = list(study.unknowns)
    fim = table.set_index(["time", "row", "column"])["fim"].to_xarray().sel(row=names, column=names)
    coords = {"condition": ["default"], "assay": ["smfish"], "time": fim["time"]}
    design = choose_design(xr.Dataset({"fim": (DIMS, fim.values[None, None, None])}, coords), study)
    assert design_table(design)[["time", "cells"]].values.tolist() == [[600, 537], [900, 249], [1800, 214]]


@pytest.mark.external
@pytest.mark.parametrize(("gene", "sd"), [("STL1", 11.22), ("CTT1", 15.16)])
def test_biosensor_precision(shared, gene, sd):
    table = pd.read_csv(shared / "reference/biosensor_fim.csv")
    fim = table[table["gene"] == gene].pivot(index="tau2", columns="time", values="fim").to_numpy()
    design = choose_design(*make_case(fim[..., None, None], cells=1000, criterion="A"))
    assert design["predicted_sd"].item() == pytest.approx(sd, abs=0.005)
