import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import birth_death, birth_death_mean, make_study

from adaptive_oed import InputError, read_cells, simulate_cells, solve


def test_moments_and_distributions_without_unknowns(engine):
    study = birth_death(
        parameters={"k": 10.0, "g": 0.5}, times=[0, 2, 8], conditions={"low": {"k": 1}, "high": {}}, engine=engine
    )
    found, means = solve(study), np.array([birth_death_mean(k, 0.5, [0, 2, 8]) for k in (1, 10)])
    assert found["mean"].dims == ("condition", "time", "species")
    np.testing.assert_allclose(found["mean"][..., 0], means, rtol=1e-3)
    np.testing.assert_allclose(found["sd"][..., 0], np.sqrt(means), rtol=1e-3)
    exact = stats.poisson.pmf(found["reading_count"][:, 0], means[..., None])
    np.testing.assert_allclose(found["probability_count"], exact, atol=1e-5)


def test_a_mean_that_has_almost_died_out_is_still_right():
    found = solve(make_study({"A ->": "1"}, {"A": 100}, {}, [1, 10]))
    survival = np.exp(-np.array([1, 10]))
    np.testing.assert_allclose(found["mean"].values.ravel(), 100 * survival, rtol=1e-3)
    np.testing.assert_allclose(found["sd"].values.ravel(), np.sqrt(100 * survival * (1 - survival)), rtol=1e-3)


def test_cells_that_cannot_change_stay_as_they_are(engine):
    found = solve(make_study({"A ->": "0"}, {"A": 7}, {}, [5], engine=engine))
    assert (found["mean"].item(), found["sd"].item()) == pytest.approx((7, 0), abs=1e-6)


def test_times_are_proposed_from_the_relaxation_time(engine):
    times = solve(birth_death(decay=0.1, times=None, engine=engine))["time"].values
    assert (times[0], times[-1]) == (0.5, 50)


def test_times_are_not_proposed_under_a_changing_input():
    with pytest.raises(InputError, match="give times or window.*rates change"):
        solve(make_study({"-> A": "step(t - 50)", "A ->": "1"}, {"A": 0}, {}, None))


def test_simulated_cells_follow_the_thinned_law():
    study = birth_death(assays={"dim": {"observe": ["rna"], "noise": {"efficiency": 0.3}}})
    design = pd.DataFrame({"time": [1.25, 8], "cells": [20_000, 5]})
    cells = simulate_cells(study, design)
    assert cells.groupby("time").size().tolist() == [20_000, 5]
    counts = np.bincount(cells["rna"][:20_000].clip(upper=9))
    law = stats.poisson(0.3 * birth_death_mean(10, 0.5, 1.25))
    assert stats.chisquare(counts, 20_000 * np.append(law.pmf(range(9)), law.sf(8))).pvalue > 1e-3
    assert cells.equals(simulate_cells(study, design))
    assert not cells.equals(simulate_cells(study, design, seed=1))


def test_the_relaxation_time_of_a_stationary_gene_is_its_slower_mode(engine):
    reactions = {"Off -> On": "on", "On -> Off": "0.1", "On -> On + A": "12", "A ->": "0.5"}
    conditions = {"slow gene": {"on": 0.025}, "fast gene": {"on": 7}}
    species = {"Off": 1, "On": 0, "A": 0}
    study = make_study(reactions, species, {"on": 1}, [0], start="stationary", conditions=conditions, engine=engine)
    np.testing.assert_allclose(solve(study)["relaxation_time"], [8, 2], rtol=1e-4)


def test_simulated_cells_read_back_under_a_study_whose_files_have_another_unit():
    study = birth_death(times=[10, 600], time_unit="s", data={"time_unit": "min", "columns": {"rna": "spots"}})
    cells = simulate_cells(study, pd.DataFrame({"time": [10], "cells": [5]}))
    assert read_cells(study, [cells]).summary()[["time", "cells"]].values.tolist() == [[10, 5]]
