import numpy as np
import pytest
import xarray as xr
from design.birth_death import TIMES, birth_death, exact_fim, log_det, schedule
from scipy import optimize

import adaptive_oed as oed
from adaptive_oed.cli import main
from adaptive_oed.study.alternatives import alternative_studies, vary
from adaptive_oed.study.sampling import prior_samples

PRIORS = {
    "fast": {"g": {"prior": "lognormal", "median": 4, "sigma": 0.2}},
    "slow": {"g": {"prior": "loguniform", "low": 0.2, "high": 0.3}},
}


def test_efficiencies_and_the_robust_design_match_an_independent_search(tmp_path):
    study = birth_death(tables={"priors": PRIORS, "solver": {"cache": False, "tolerance": 1e-6}})
    result = oed.prior_sensitivity(study, output=tmp_path)
    samples = [prior_samples(own) for own in alternative_studies(study).values()]

    def merits(cells):
        return np.array([log_det(theta, TIMES, cells).mean() / 2 for theta in samples])

    table = np.array([merits(cells) for cells in result["cells"].values[:, 0, 0]])
    best = table.diagonal()
    np.testing.assert_allclose(result["efficiency"], np.exp(table - best), rtol=1e-3)
    rules = [
        {"type": "ineq", "fun": lambda x: merits(1000 * x[1:]) - best - x[0]},
        {"type": "eq", "fun": lambda x: x[1:].sum() - 1},
    ]
    bounds = [(None, 0)] + [(1e-9, 1)] * len(TIMES)
    found = optimize.minimize(lambda x: -x[0], [-1] + [1 / 7] * 7, bounds=bounds, constraints=rules)
    worst = result["worst_efficiency"].values
    assert worst[-1] == pytest.approx(np.exp(found.x[0]), abs=2e-3)
    assert worst[-1] > worst[:-1].max() + 0.01
    assert result["efficiency_bound"] > 0.999
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "prior_sensitivity.nc"), result)


@pytest.mark.parametrize(
    "design",
    [
        {"criterion": "E", "over_prior": "minimax"},
        {"criterion": "A", "of_interest": ["g"], "over_prior": "expected-fim"},
        {"over_prior": "expected-det", "time_points": 2},
        {"window": [0, 8], "over_prior": "local"},
        {"cells": None, "target_sd": {"k": 0.1}},
    ],
)
def test_no_design_is_more_robust_than_the_robust_one(design):
    result = oed.prior_sensitivity(birth_death(samples=4, **design))
    assert list(result["prior"]) == ["study", "wider", "narrower", "higher", "lower"]
    assert result["worst_efficiency"][-1] == result["worst_efficiency"].max()
    assert result["efficiency"].max() <= 1 + 1e-12
    assert np.ptp(result["cells"].sum(("condition", "assay", "time")).values) == 0


@pytest.mark.parametrize(
    "prior",
    [
        oed.LogNormal(median=2, sigma=0.3),
        oed.Normal(mean=-1, sd=2),
        oed.LogUniform(low=1, high=5),
        oed.Uniform(low=9, high=11),
    ],
)
def test_variations_stretch_and_shift_on_the_information_scale(prior):
    scale = np.log if prior.logarithmic else float
    changed = vary(prior, 1.5, -1)
    assert changed.variance == pytest.approx(1.5**2 * prior.variance)
    assert scale(changed.nominal) == pytest.approx(scale(prior.nominal) - np.sqrt(prior.variance))


def test_variations_keep_a_rate_positive_and_a_gamma_median():
    assert vary(oed.Uniform(low=0.1, high=10), 1.5, -1).low > 0
    assert vary(gamma := oed.Gamma(shape=3, scale=2), 1.5, 0).nominal == pytest.approx(gamma.nominal)


def test_an_unsolvable_prior_is_left_out_by_default_and_refused_if_named():
    chance = {"e": {"prior": "uniform", "low": 0.6, "high": 1}}
    tables = {"parameters": chance, "assay": {"noise": {"efficiency": "e"}}, "prior_information": True}
    result = oed.prior_sensitivity(birth_death(**tables))
    assert "higher" not in result["prior"] and "'higher' is left out" in result.attrs["notes"]
    named = {"priors": {"high": {"e": chance["e"] | {"high": 2}}}}
    with pytest.raises(oed.InputError, match=r"priors\.high: .*efficiency"):
        oed.prior_sensitivity(birth_death(tables=named, **tables))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("priors.a.gg={prior='lognormal',median=1,sigma=1}", "priors.a: 'gg' is not an unknown"),
        ("priors.a.g=2", "priors.a.g: expected a prior"),
        ("priors.robust={}", "Choose another"),
    ],
)
def test_bad_alternatives_are_named(override, message):
    with pytest.raises(oed.InputError, match=message):
        oed.load_study(birth_death(), overrides=[override])


def test_a_sweep_follows_the_closed_form():
    study, values = birth_death(parameters={"g": 1}, over_prior="local", criterion="A"), [2, 0.5, 1]
    information = exact_fim([[8, g] for g in sorted(values)], TIMES)[..., 0, 0]
    best = oed.sweep_parameter(study, "g", values)
    np.testing.assert_allclose(best["predicted_sd"][:, 0], (1000 * information[:, -1]) ** -0.5, rtol=1e-3)
    assert best["best_value"] == 0.5
    fixed = oed.sweep_parameter(study, "g", values, design=schedule([1, 1], [20, 30]))
    np.testing.assert_allclose(fixed["criterion_value"], 1 / (50 * information[:, 3]), rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("k", 1, "has a prior"), ("h", 1, "no parameter"), ("g", np.nan, "finite"), ("g", -1, "with g = -1")],
)
def test_bad_sweeps_are_named(name, value, message):
    with pytest.raises(oed.InputError, match=message):
        oed.sweep_parameter(birth_death(parameters={"g": 1}), name, [value])


def test_commands_write_their_results(configs, tmp_path, capsys):
    (sheet := tmp_path / "plan.csv").write_text("time,cells\n0.3,500\n2,500\n")
    commands = {
        "prior-sensitivity": [],
        "score": [str(sheet)],
        "verify": [str(sheet), "--data-sets", "8"],
        "compare": [],
        "sweep": ["theta2", "0.1", "0.2", "--set", "parameters.theta2=0.1"],
    }
    for command, arguments in commands.items():
        options = ["-o", str(tmp_path / command), "--set", "design.samples=2", "--set", "solver.cache=false"]
        assert main([command, str(configs / "crystallization.toml"), *arguments, *options]) == 0
        assert "<table>" in (tmp_path / command / "report.html").read_text()
        assert xr.load_dataset(tmp_path / command / f"{command.replace('-', '_')}.nc").attrs["study"]
    assert "nan" not in capsys.readouterr().out.lower().split()
