import itertools

import numpy as np
import pytest
from design.cases import CRITERIA, flat, make_case, random_fim, regression_fim, value
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_oed.design import choose_design, design_table
from adaptive_oed.errors import InputError

TIMES = np.array([0.0, 1, 3])
EVERY_DESIGN = np.array([n for n in itertools.product(range(9), repeat=6) if 0 < sum(n) <= 8])
COSTS = [{"cost_per_cell": 1.0, "cost_per_time_point": 1.5}, {"cost_per_cell": 1.7}]


def allowed(cells, design):
    used = cells.reshape(-1, 2, 3).any(axis=1)
    cost = cells @ np.repeat([1, 1.7], 3) + 1.5 * (cells[:, :3] > 0).sum(axis=1)
    fine = cost <= design.budget + 1e-9 if design.budget else cells.sum(axis=1) == design.cells
    fine &= ((cells == 0) | (cells >= design.min_cells_per_sample)).all(axis=1)
    fine &= (cells <= (design.max_cells_per_sample or 8)).all(axis=1)
    for early, late in itertools.combinations(range(3), 2):
        fine &= ~(used[:, early] & used[:, late]) | (TIMES[late] - TIMES[early] >= design.min_gap)
    return fine & (used.sum(axis=1) <= (design.time_points or 3))


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    amount=st.sampled_from([{"cells": 7}, {"cells": 8}, {"budget": 4.0}, {"budget": 8.5}]),
    criterion=st.sampled_from(CRITERIA),
    time_points=st.sampled_from([None, 1, 2]),
    min_gap=st.sampled_from([0, 2, 3.5]),
    min_cells_per_sample=st.integers(1, 3),
    max_cells_per_sample=st.sampled_from([None, 3, 4]),
)
def test_limits_against_brute_force(seed, amount, **limits):
    fim = random_fim(seed, 2, 6, 3)
    information, study = make_case(fim, times=TIMES, assays=COSTS, prior_information=True, **amount, **limits)
    designs = EVERY_DESIGN[allowed(EVERY_DESIGN, study.design)]
    if not len(designs):
        with pytest.raises(InputError, match="_cells_per_sample"):
            choose_design(information, study)
        return
    design = choose_design(information, study)
    cells = flat(design["cells"])
    assert allowed(cells[None], study.design).all()
    efficiency = value(cells, fim, study) / value(designs, fim, study).max()
    assert design["efficiency_bound"] <= efficiency + 1e-9


@pytest.mark.parametrize("limits", [{"time_points": 2}, {"min_gap": 3}, {"min_cells_per_sample": 300}])
def test_the_best_samples_are_found_and_certified(limits):
    fim = random_fim(9, 3, 6, 4)
    information, study = make_case(fim, cells=800, prior_information=True, **limits)
    least, gap = study.design.min_cells_per_sample, study.design.min_gap
    first = np.arange(least, 801 - least)[:, None]
    pairs = [(i, j) for i, j in itertools.combinations(range(6), 2) if j - i >= gap]
    best = max(value(first * np.eye(6)[i] + (800 - first) * np.eye(6)[j], fim, study).max() for i, j in pairs)
    design = choose_design(information, study)
    assert value(flat(design["cells"]), fim, study) == pytest.approx(best, rel=1e-9)
    assert design["efficiency_bound"] > 0.999


def test_budget_is_shared_by_cost():
    fim = np.array([[np.diag([1.0, 0]), np.diag([0, 1.0])]])
    assays = [{"cost_per_cell": 0.1, "cost_per_time_point": 15}, {"cost_per_cell": 2, "cost_per_time_point": 5}]
    design = choose_design(*make_case(fim, assays=assays, budget=220))
    assert list(flat(design["cells"])) == [1000, 50]
    assert float(design["cost"]) == pytest.approx(220)
    assert design["efficiency_bound"] > 0.999


def test_cap_on_a_fine_grid_finds_the_best_pair():
    x = np.linspace(0, 1, 120)
    bumps = np.exp(-(((x[:, None] - [0.1, 0.45, 0.9]) / 0.2) ** 2)) + 0.01
    fim = (bumps[:, :, None] * np.eye(3))[None]
    information, study = make_case(fim, times=x, cells=1000, time_points=2)
    design = choose_design(information, study)
    pairs = np.linspace(0, 1000, 101)[:, None, None, None]
    best = (pairs * bumps[:, None] + (1000 - pairs) * bumps).prod(axis=-1).max() ** (1 / 3)
    assert len(design_table(design)) == 2
    assert value(flat(design["cells"]), fim, study) > 0.9999 * best


@pytest.mark.parametrize(
    ("design", "named"),
    [
        ({}, "cells, budget or target_sd"),
        ({"cells": 100, "max_cells_per_sample": 10}, "room for 5 samples, each of max_cells_per_sample"),
        ({"cells": 30, "max_cells_per_sample": 10, "time_points": 2}, "time_points = 2"),
        ({"cells": 30, "max_cells_per_sample": 10, "min_gap": 3}, "min_gap = 3"),
        ({"cells": 5, "min_cells_per_sample": 6}, "min_cells_per_sample = 6"),
        ({"cells": 10**15}, "too many"),
        ({"budget": 0.5}, "budget is 0.5"),
        ({"target_sd": {"k00": 0.1}}, "Did you mean 'k0'"),
        ({"target_sd": {"k0": 1e-3}, "max_cells_per_sample": 10}, "out of reach.*max_cells_per_sample"),
    ],
)
def test_impossible_requests_are_named(design, named):
    with pytest.raises(InputError, match=named):
        choose_design(*make_case(random_fim(0, 1, 5, 2), **design))


def test_cells_needed_for_a_target():
    # The slope of a line has the variance 1 / (4 + n) with its n cells split between the ends.
    fim = regression_fim(np.linspace(-1, 1, 5), 1)
    target = {"target_sd": {"k1": 0.1}, "of_interest": ["k1"], "prior_information": True}
    assert list(flat(choose_design(*make_case(fim, **target))["cells"])) == [48, 0, 0, 0, 48]
    assert choose_design(*make_case(fim, cells=10, **target))["cells_for_target"] == 96
