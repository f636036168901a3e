import json

import numpy as np
import pandas as pd
import pytest
from random_studies import random_study
from scipy_baseline import solve_box
from studies import assert_information, lognormal, make_study

from adaptive_oed import design_experiment, design_table, fisher_information, load_study


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_match_scipy(engine, seed):
    study = load_study(random_study(seed, largest_mean=3, plain=True), overrides=[f"solver.engine={engine}"])
    two = "B" in study.species
    # LSODA would need the kinks; short explicit steps at this tolerance find them.
    exact = solve_box(
        study,
        {"A": 45, "B": 22} if two else {"A": 70},
        method="RK45",
        rtol=1e-9,
        kinks=np.arange(0.25, study.design.times[-1], 0.25),
    )
    assert exact.lost < 1e-8
    assert_information(fisher_information(study, nominal=True)["fim"], exact.fim)


@pytest.mark.parametrize(
    "seed", [11, 40, 183, 275, 336, 363, 458, 538, 754, 2552, 5208, 11311, 12202, 12214, 12637, 14487]
)
def test_hidden_genes_fading_information_and_noisy_tails_meet_the_tolerance(seed):
    """On these networks, plainer error control misses by up to 100 times."""
    study = load_study(random_study(seed), overrides=["design.samples=2"])
    exact = fisher_information(load_study(study, overrides=["solver.tolerance=1e-5"]))
    assert_information(fisher_information(study)["fim"], exact["fim"].values)


def test_a_hill_law_with_an_unknown_exponent_and_a_moving_threshold(engine):
    law = {"propensity": "1 + k / (1 + (A / (K * (1 + t)))^n)"}
    parameters = {"k": lognormal(20), "K": lognormal(3), "n": lognormal(2.5)}
    study = make_study({"-> A": law, "A ->": "1"}, {"A": 0}, parameters, [0.5, 3], engine=engine)
    # The oracle cannot take 0^n·ln 0, so its count is nudged off zero.
    nudged = make_study(
        {"-> A": {"propensity": law["propensity"].replace("(A /", "((A + 1e-30) /")}, "A ->": "1"},
        {"A": 0},
        parameters,
        [0.5, 3],
    )
    assert_information(fisher_information(study, nominal=True)["fim"], solve_box(nudged, {"A": 70}, rtol=1e-8).fim)


def test_the_published_design_for_stl1(configs):
    """Fox, Neuert and Munsky 2020, Fig. 3."""
    table = design_table(design_experiment(configs / "hog1_figure3.toml"))
    assert dict(zip(table["time"] / 60, table["cells"], strict=True)) == {10: 537, 15: 249, 30: 214}


@pytest.mark.external
@pytest.mark.parametrize("name", ["hog1_stl1", "toggle", "exclusive_switch", "cascade"])
def test_the_reference_matrices(engine, shared, name):
    reference = json.loads((shared / "reference" / "nominal_fim.json").read_text())[name]
    study = load_study(shared / "studies" / f"{name}.toml", overrides=[f"solver.engine={engine}"])
    found = fisher_information(study, nominal=True)
    assert list(found["parameter"]) == reference["parameters"]
    assert_information(found["fim"], list(reference["fim"].values()))


@pytest.mark.external
def test_the_biosensors_information_on_its_switch_time(shared):
    table = pd.read_csv(shared / "reference" / "biosensor_fim.csv")
    for tau in table["tau2"].unique()[::21]:
        study = load_study(shared / "studies" / "hog1_biosensor.toml", overrides=[f"parameters.tau2.value={tau}"])
        exact = (
            table[table["tau2"] == tau].pivot(index="gene", columns="time", values="fim").loc[list(study.conditions)]
        )
        assert_information(fisher_information(study, nominal=True)["fim"], exact.to_numpy()[..., None, None])


@pytest.mark.external
def test_the_crystallization_curve(shared):
    table = pd.read_csv(shared / "reference" / "crystallization_fim_published.csv")
    study = load_study(shared / "studies" / "crystallization.toml")
    study = load_study(study, overrides=[f"design={{ times = {table['time'].tolist()} }}"])
    exact = table[["F11", "F12", "F12", "F22"]].to_numpy().reshape(-1, 2, 2)
    assert_information(fisher_information(study, nominal=True)["fim"], exact)


@pytest.mark.parametrize("species", [1, 2])
@pytest.mark.parametrize("law", ["k", "k * (1 + 0.8 * cos(t))"])
def test_close_outputs_match_scipy(species, law):
    reactions = {"-> M": law, "M ->": "d"} | ({"M -> M + P": "1", "P ->": "0.8"} if species == 2 else {})
    times = np.sort(np.random.default_rng(0).uniform(0.05, 6, 80)).tolist()
    study = make_study(reactions, dict.fromkeys("MP"[:species], 0), {"k": lognormal(3), "d": lognormal(1)}, times)
    exact = solve_box(study, dict(list({"M": 25, "P": 40}.items())[:species]), method="RK45", rtol=1e-9)
    assert_information(fisher_information(study, nominal=True)["fim"], exact.fim)


@pytest.mark.parametrize("speed", [15, 900])
def test_a_fast_gene_keeps_up_with_its_input(engine, speed):
    """The gene is observed, so its lag behind the input would show."""
    reactions = {"Off -> On": "k * (1 + 0.8 * sin(2 * t))", "On -> Off": f"{speed}", "On -> On + A": "r", "-> B": "1"}
    species, parameters = {"Off": 1, "On": 0, "A": 0, "B": 0}, {"k": lognormal(speed / 1.5), "r": lognormal(2)}
    study = make_study(reactions, species, parameters, [0.7, 1.5], observe=["On", "A"], engine=engine)
    exact = solve_box(study, {"A": 14, "B": 13}, rtol=1e-7)
    assert_information(fisher_information(study, nominal=True)["fim"], exact.fim)
