import numpy as np
import pandas as pd
import pytest
from random_studies import random_study
from scipy import stats
from studies import birth_death, birth_death_mean, lognormal, make_study, poisson_information

from adaptive_oed import read_cells, simulate_cells
from adaptive_oed.likelihood import Likelihood
from adaptive_oed.model import Model
from adaptive_oed.observation.outliers import outlier_law
from hpc.ranks import Pool


def evaluate(study, frame, theta):
    likelihood = Likelihood(Model(study, sensitivities=True), study, read_cells(study, [frame]))
    return likelihood.evaluate(np.array(theta, float), Pool())


def exact(frame, birth, decay):
    chances = stats.poisson.pmf(frame["rna"], birth_death_mean(birth, decay, frame["time"]))
    return np.log((1 - 1e-4) * chances + 1e-4 * outlier_law(frame[["rna"]].to_numpy())).sum()


def test_the_outlier_law_is_normalised():
    assert outlier_law(np.arange(10**7)[:, None]).sum() == pytest.approx(1, abs=2e-5)


def test_value_gradient_and_information(engine):
    times = np.repeat([0.7, 3, 9], 3000)
    frame = pd.DataFrame({"time": times, "rna": np.random.default_rng(0).poisson(birth_death_mean(10, 0.5, times))})
    theta = np.array([[10, 0.5], [10.3, 0.49], [9.6, 0.5]])
    found = evaluate(birth_death(engine=engine), frame, theta)
    assert found.value == pytest.approx([exact(frame, *row) for row in theta], abs=0.1)
    slopes = [
        (exact(frame, *theta[1] + step) - exact(frame, *theta[1] - step)) / 2e-6 for step in 1e-6 * np.diag(theta[1])
    ]
    assert found.gradient[1] == pytest.approx(slopes, rel=1e-3)
    information = 3000 * poisson_information(lambda k, g: birth_death_mean(k, g, [0.7, 3, 9]), theta[0]).sum(axis=0)
    assert found.information[0] == pytest.approx(information, rel=5e-3)


def test_impossible_cells_are_counted_and_keep_their_normalised_weight():
    frame = pd.DataFrame({"time": [0, 0, 0, 2, 2], "rna": [0, 28, 3, 12, 1_000_000]})
    found = evaluate(birth_death(), frame, [[10, 0.5]])
    assert found.value[0] == pytest.approx(exact(frame, 10, 0.5), abs=0.01)
    assert found.unexplained[0].tolist() == [2, 1]


def test_two_observed_species():
    study = make_study({"-> A": "k", "-> B": "2"}, {"A": 0, "B": 0}, {"k": lognormal(3)}, [1], observe=["B", "A"])
    frame = pd.DataFrame({"time": 1, "A": [0, 5, 2, 2], "B": [1, 0, 4, 1]})
    expected = stats.poisson.logpmf(frame["A"], 3).sum() + stats.poisson.logpmf(frame["B"], 2).sum()
    assert evaluate(study, frame, [[3]]).value[0] == pytest.approx(expected, abs=0.01)


def test_a_parameter_set_that_is_no_model_does_not_spoil_its_batch():
    frame = pd.DataFrame({"time": [1, 2], "rna": [7, 12]})
    found = evaluate(birth_death(), frame, [[10, 0.5], [-1, 0.5], [12, 0.5]])
    assert found.value == pytest.approx([exact(frame, 10, 0.5), -np.inf, exact(frame, 12, 0.5)], abs=0.01)


@pytest.mark.parametrize("law", ["k", "k * (1 + 0.8 * sin(2 * t))", "k * step(r - t) + 1", "k / (1 + B / (9 * r + t))"])
def test_parameter_sets_that_share_a_wide_solve_keep_their_own_likelihoods(law):
    """Eleven sets fill one vector and part of another; the last is no model."""
    reactions, parameters = {"-> A": law, "A -> B": "r", "B ->": "0.7"}, {"k": lognormal(8), "r": lognormal(1)}
    study = make_study(reactions, {"A": 0, "B": 0}, parameters, [1, 4])
    cells = read_cells(study, [simulate_cells(study, pd.DataFrame({"time": [1, 4], "cells": 500}))])
    theta = np.random.default_rng(0).lognormal(np.log([8, 1]), 0.05, (11, 2))
    theta[-1, 0] = -9
    model = Model(study, sensitivities=False)
    assert model.solver.alike_lanes > model.solver.lanes == 1
    alone = Likelihood(model, study, cells, tolerance=1e-6)
    exact = [alone.evaluate(row[None], Pool()).value[0] for row in theta]
    assert Likelihood(model, study, cells).evaluate(theta, Pool()).value == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("seed", [138, 298, 2489])
def test_cells_in_a_moving_tail_get_their_likelihood(seed):
    """Steps judged by the sum of their errors alone, or by step doubling alone, are off by several nats here."""
    study = random_study(seed)
    times, model = study.design.times, Model(study, sensitivities=False)
    cells = read_cells(study, [simulate_cells(study, pd.DataFrame({"time": times, "cells": 10_000 // len(times)}))])
    theta = model.nominal * np.random.default_rng(seed).lognormal(0, 0.02, (16, len(model.nominal)))
    found, exact = (Likelihood(model, study, cells, tolerance=own).evaluate(theta, Pool()) for own in (1e-3, 1e-7))
    assert found.value == pytest.approx(exact.value, abs=0.1)


def test_a_law_that_travels_in_several_lanes():
    study = make_study({"-> A": "k", "-> B": "20"}, {"A": 0, "B": 0}, {"k": lognormal(90)}, [9])
    random, theta = np.random.default_rng(0), np.linspace(88, 92, 8)[:, None]
    frame = pd.DataFrame({"time": 9, "A": random.poisson(810, 200), "B": random.poisson(180, 200)})
    chances = stats.poisson.pmf(frame["A"], 9 * theta) * stats.poisson.pmf(frame["B"].to_numpy(), 180)
    expected = np.log((1 - 1e-4) * chances + 1e-4 * outlier_law(frame[["A", "B"]].to_numpy())).sum(axis=1)
    likelihood = Likelihood(Model(study, sensitivities=False), study, read_cells(study, [frame]))
    assert likelihood.evaluate(theta, Pool()).value == pytest.approx(expected, abs=0.01)
