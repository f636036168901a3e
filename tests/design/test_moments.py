import numpy as np
import pandas as pd
import pytest
from design.birth_death import TIMES, birth_death, exact_fim, schedule
from scipy import stats

import adaptive_oed as oed
from adaptive_oed.information.linear_noise import linear_noise_information
from hpc.ranks import Pool


def fim(study):
    return oed.fisher_information(study, nominal=True)["fim"].values[0, 0, 0]


def test_poisson_counts_lose_nothing_to_moments_but_mislead_the_normal_approximation():
    result = oed.compare_moments(birth_death(assay={"noise": {"efficiency": 0.5}}))
    exact = exact_fim([8, 1], TIMES)[0] / 2
    for method in ("distribution", "mean-variance", "mean"):
        np.testing.assert_allclose(result["fim"].sel(approach=method)[0, 0], exact, rtol=1e-3)
    # N(m, m) has the information 1/m + 1/(2m²) on m.
    claimed = exact * (1 + 1 / (2 * exact[:, :1, :1]))
    np.testing.assert_allclose(result["fim"].sel(approach="linear-noise")[0, 0], claimed, rtol=1e-4)
    np.testing.assert_allclose(result["efficiency"][:3], 1, rtol=1e-3)


def test_moments_of_a_negative_binomial_follow_the_closed_form():
    # Immigration at k and division at g: by t = 1, a negative binomial with n = k/g and p = e^(−g).
    def moments(logs):
        k, g = np.exp(logs)
        return np.array(stats.nbinom.stats(k / g, np.exp(-g), moments="mvsk"))

    centre = np.log([1.5, 1])
    _, variance, skew, excess = moments(centre)
    slopes = np.array([moments(centre + step) - moments(centre - step) for step in 1e-6 * np.eye(2)])[:, :2] / 2e-6
    third = skew * variance**1.5
    covariance = np.array([[variance, third], [third, (excess + 2) * variance**2]])
    tables = {"reactions": [{"equation": "-> X", "rate": "k"}, {"equation": "X -> 2 X", "rate": "g"}]}
    parameters = {"k": {"prior": "lognormal", "median": 1.5, "sigma": 1}}
    for records, size in (("mean", 1), ("mean-variance", 2)):
        study = birth_death(parameters=parameters, tables=tables, assay={"records": records}, times=[1])
        exact = slopes[:, :size] @ np.linalg.solve(covariance[:size, :size], slopes[:, :size].T)
        np.testing.assert_allclose(fim(study)[0], exact, rtol=3e-4)


def test_conserved_quantities_and_a_sure_start_are_harmless():
    tables = {"reactions": [{"equation": "X -> Y", "rate": "g"}], "species": {"X": 5, "Y": 0, "Z": 2}}
    study = birth_death(
        parameters={"k": 1}, tables=tables, assay={"observe": ["X", "Y", "Z"], "records": "mean-variance"}, times=[0, 1]
    )
    np.testing.assert_allclose(fim(study).ravel(), [0, 5 / np.expm1(1)], rtol=1e-4)


def test_linear_noise_sees_a_stationary_start_and_a_switch_time():
    reactions = [{"equation": "-> X", "rate": "8 * (1 + step(t - k))"}, {"equation": "X ->", "rate": "g"}]
    parameters = {"k": {"prior": "uniform", "low": 0.5, "high": 1.5}, "g": 1}
    study = birth_death(parameters=parameters, tables={"reactions": reactions, "start": "stationary"})
    mean, slope = 16 - 8 * np.exp(-1), 8 * np.exp(-1)
    found = linear_noise_information(study, np.array([0.5, 2]), Pool()).ravel()
    np.testing.assert_allclose(found, [0, slope**2 * (1 / mean + 1 / (2 * mean**2))], atol=1e-4)


def test_moments_that_identify_too_little_are_worth_nothing():
    tables = {"reactions": [{"equation": "-> X", "rate": "k"}, {"equation": "X -> 2 X", "rate": "g"}]}
    result = oed.compare_moments(birth_death(tables=tables, times=[0.5]))
    assert result["efficiency"].sel(approach="mean") == 0 < result["efficiency"].sel(approach="mean-variance") <= 1
    assert "mean: The data cannot identify" in result.attrs["notes"]


def test_moments_cannot_be_fitted():
    study = birth_death(assay={"records": "mean"})
    with pytest.raises(oed.InputError, match=r"assays\.count\.records is 'mean'"):
        oed.fit(study, pd.DataFrame({"time": [1, 1], "X": [3, 4]}))
    with pytest.raises(oed.InputError, match=r"assays\.count\.records is 'mean'"):
        oed.verify_design(study, schedule([1, 2], 100))
