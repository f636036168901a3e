"""Real jobs under mpiexec."""

import json
import textwrap

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from studies import (
    assert_information,
    birth_death,
    birth_death_mean,
    lognormal,
    make_study,
    poisson_information,
    run_command,
    run_python,
    save_study,
)

from adaptive_oed import Campaign, fisher_information, load_study, simulate_cells

pytestmark = pytest.mark.mpi
SPLIT = ["--set", "solver.engine=petsc", "--set", "solver.ranks_per_sample=2"]


@pytest.mark.parametrize(("ranks", "samples"), [(2, 40), (3, 2)])
def test_any_number_of_ranks_gives_the_same_information(configs, tmp_path, ranks, samples):
    name = "hog1_figure3" if samples > 2 else "toggle"
    study = load_study(configs / f"{name}.toml", overrides=[f"design.samples={samples}", "solver.cache=false"])
    done = run_command("information", save_study(study, tmp_path / "s.toml"), "-o", tmp_path / "F.nc", ranks=ranks)
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "F.nc"), fisher_information(tmp_path / "s.toml"))
    assert done.stdout.count("Wrote") == 1


def test_any_number_of_ranks_gives_the_same_campaign(tmp_path):
    study = birth_death(posterior={"effective_samples": 100}, solver={"cache": False})
    options = "-o", tmp_path / "three", "--rounds", 2, "--seeds", 1
    run_command("campaign", "simulate", save_study(study, tmp_path / "s.toml"), *options, ranks=3)
    three, one = Campaign(tmp_path / "three"), Campaign.simulate(study, tmp_path / "one", rounds=2, seeds=1)
    assert three.status()["estimates"] == one.status()["estimates"]
    xr.testing.assert_identical(three.strategies(), one.strategies())


@pytest.mark.petsc
def test_a_whole_campaign_on_petsc(tmp_path):
    study = birth_death(
        times=[0.5, 4], engine="petsc", posterior={"effective_samples": 100, "starts": 2, "walkers": 16}
    )
    run_command(
        "campaign",
        "simulate",
        save_study(study, tmp_path / "s.toml"),
        "-o",
        tmp_path / "c",
        "--rounds",
        2,
        "--seeds",
        0,
        ranks=2,
    )
    status = json.loads(run_command("campaign", "status", tmp_path / "c", "--json", ranks=2).stdout)
    assert status["cells"] == 400
    assert status["estimates"]["k"]["median"] == pytest.approx(10, rel=0.1)
    assert xr.load_dataset(tmp_path / "c" / "round-002" / "design.nc").attrs["engine"] == "petsc"


@pytest.mark.petsc
@pytest.mark.parametrize(("species", "ranks"), [(1, 2), (2, 5)])
def test_states_split_over_ranks_match_a_closed_form(tmp_path, species, ranks):
    """With a stationary start, a moving switch and noise; five ranks make two groups and one idler."""
    times = np.array([0, 3])
    reactions = {"-> A": "k + 9 * step(t - on)", "A ->": "0.5"} | ({"-> B": "8", "B ->": "1"} if species == 2 else {})
    assays = {"dim": {"observe": ["A"], "noise": {"efficiency": 0.5}}}
    parameters = {"k": lognormal(6), "on": lognormal(1)}
    study = make_study(
        reactions,
        dict.fromkeys("AB"[:species], 0),
        parameters,
        times.tolist(),
        start="stationary",
        assays=assays,
        design={"samples": 3},
    )
    run_command("information", save_study(study, tmp_path / "s.toml"), "-o", tmp_path / "F.nc", *SPLIT, ranks=ranks)
    found = xr.load_dataset(tmp_path / "F.nc")
    exact = [
        poisson_information(lambda k, on: k + birth_death_mean(4.5, 0.5, (times - on).clip(0)), theta)
        for theta in found["theta"]
    ]
    assert_information(found["fim"], exact)
    assert found.attrs["states_per_rank"] < 0.6 * found.attrs["states"]


@pytest.mark.petsc
@pytest.mark.parametrize("law", ["k * exp(-(3 * (t - 1))^2)", "k * (1 + sin(4 * t)) / (1 + B / (1 + t))"])
def test_changing_rates_split_over_ranks_match_one_ranks(tmp_path, law):
    reactions = {"-> A": law, "A -> B": "2", "B ->": "1"}
    study = make_study(reactions, {"A": 0, "B": 0}, {"k": lognormal(20)}, [0.5, 2, 5], design={"samples": 1})
    run_command("information", save_study(study, tmp_path / "s.toml"), "-o", tmp_path / "F.nc", *SPLIT, ranks=2)
    exact = fisher_information(load_study(study, overrides=["solver.tolerance=1e-5"]))
    assert_information(xr.load_dataset(tmp_path / "F.nc")["fim"], exact["fim"].values)


@pytest.mark.petsc
def test_a_stationary_law_of_three_species_split_over_ranks(tmp_path):
    reactions = {"-> A": "k", "A -> B": "1", "B -> C": "1.5", "C ->": "0.5"}
    study = make_study(reactions, dict.fromkeys("ABC", 0), {"k": lognormal(3)}, [0], start="stationary")
    study = load_study(study, overrides=["design.samples=1"])
    run_command("information", save_study(study, tmp_path / "s.toml"), "-o", tmp_path / "F.nc", *SPLIT, ranks=2)
    found = xr.load_dataset(tmp_path / "F.nc")
    assert_information(found["fim"], [[[found["theta"].item() * (1 + 1 / 1.5 + 1 / 0.5)]]])


@pytest.mark.petsc
def test_noise_and_likelihoods_on_a_split_law_match_one_ranks(tmp_path):
    """No rank has the whole law, and at first some have none of it."""
    chain = [{"kind": "binomial", "efficiency": "e"}, {"kind": "gaussian", "sd": 1.5}]
    assays = {"plain": {"observe": ["B", "A"]}, "blurred": {"observe": ["A", "B"], "noise": chain}}
    reactions = {"-> A": "k", "A ->": "0.5", "A -> A + B": "0.3", "B ->": "1"}
    parameters = {"k": lognormal(10), "e": lognormal(0.6, 0.05)}
    study = make_study(reactions, {"A": 0, "B": 0}, parameters, [0, 2], assays=assays)
    schedule = pd.DataFrame({"assay": ["plain", "plain", "blurred"], "time": [0, 2, 2], "cells": 50})
    simulate_cells(study, schedule, output=tmp_path / "cells.csv")
    script = """
        import numpy as np, adaptive_oed as oed
        import adaptive_oed.observation.law
        from adaptive_oed.likelihood import Likelihood
        from adaptive_oed.likelihood.means import MeanMatch
        from adaptive_oed.model import Model
        from adaptive_oed.running import run

        adaptive_oed.observation.law._SLAB_VALUES = 1000
        for ranks in (1, 3):
            study = oed.load_study("s.toml", overrides=[f"solver.ranks_per_sample={ranks}"])
            model, cells = Model(study, sensitivities=True), oed.read_cells(study, ["cells.csv"])
            fim = oed.fisher_information(study, nominal=True)["fim"].values

            def save(pool):
                theta = np.array([[11, 0.6]])
                found = [kind(model, study, cells).evaluate(theta, pool) for kind in (Likelihood, MeanMatch)]
                np.savez(str(ranks), fim, *(part for own in found for part in own[:4]))

            run(None, save)
    """
    save_study(study, tmp_path / "s.toml")
    done = run_python("-c", textwrap.dedent(script), ranks=3, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    alone, split = (np.load(tmp_path / f"{ranks}.npz") for ranks in (1, 3))
    for name, expected in alone.items():
        np.testing.assert_allclose(split[name], expected, rtol=1e-3, atol=1e-9)


@pytest.mark.petsc
def test_a_sample_too_large_for_one_ranks_memory_is_split(configs, tmp_path):
    script = f"""
        import psutil, hpc.ranks, adaptive_oed
        hpc.ranks.MEMORY_SHARE = 2 * 2.5e6 / psutil.virtual_memory().available
        adaptive_oed.fisher_information({str(configs / "toggle.toml")!r}, nominal=True, output="F.nc")
    """
    assert "split over 2 ranks" in run_python("-c", textwrap.dedent(script), ranks=2, cwd=tmp_path).stderr
    split = xr.load_dataset(tmp_path / "F.nc")
    assert split.attrs["engine"] == "petsc"
    assert_information(split["fim"], fisher_information(configs / "toggle.toml", nominal=True)["fim"].values)


@pytest.mark.petsc
def test_a_group_solves_with_fewer_states_than_ranks(tmp_path):
    study = make_study(
        {"Off -> On": "k", "On -> Off": "3"}, {"Off": 1, "On": 0}, {"k": 1.0}, None, solver={"ranks_per_sample": 3}
    )
    run_command("solve", save_study(study, tmp_path / "s.toml"), "-o", tmp_path / "F.nc", ranks=3)
    found = xr.load_dataset(tmp_path / "F.nc")
    np.testing.assert_allclose(found["mean"].sel(species="On")[0], birth_death_mean(1, 4, found["time"]), rtol=1e-3)


@pytest.mark.petsc
@pytest.mark.external
@pytest.mark.parametrize("name", ["hog1_stl1", "toggle"])
def test_states_split_over_ranks_match_the_reference(shared, tmp_path, name):
    run_command(
        "information", shared / "studies" / f"{name}.toml", "--nominal", "-o", tmp_path / "F.nc", *SPLIT, ranks=2
    )
    reference = json.loads((shared / "reference" / "nominal_fim.json").read_text())[name]
    assert_information(xr.load_dataset(tmp_path / "F.nc")["fim"], list(reference["fim"].values()))


@pytest.mark.external
def test_the_yeast_campaign(shared, tmp_path):
    home = tmp_path / "yeast"
    run_command("campaign", "init", shared / "studies" / "hog1_stl1.toml", home)
    run_command("campaign", "next", home, ranks=2)
    ingest = run_command("campaign", "ingest", home, shared / "data" / "STL1Data.csv", ranks=2)
    assert "Round 2" in run_command("campaign", "next", home, ranks=2).stdout
    status = Campaign(home).status()
    assert (status["cells"], status["converged"]) == (60_424, True)
    assert status["estimates"]["k12"]["median"] == pytest.approx(0.11, abs=0.01)
    assert status["unexplained_cells"] > 0
    assert "Prior and data conflict: k12" in ingest.stdout


@pytest.mark.parametrize(
    "options",
    [
        ["--set", "design.cels=1"],
        ["--unknown-flag"],
        ["--set", "parameters.k={prior='normal', mean=10, sd=6}", "--set", "design.samples=64"],
        pytest.param(
            ["--set", "reactions=[{equation='-> rna', propensity='k * (150.5 - rna)'}]", *SPLIT],
            marks=pytest.mark.petsc,
        ),
    ],
    ids=["study", "arguments", "one sample", "one rank's states"],
)
def test_bad_input_ends_the_job_with_one_message(tmp_path, options):
    done = run_command(
        "information",
        save_study(birth_death(), tmp_path / "s.toml"),
        "-o",
        tmp_path / "F.nc",
        *options,
        ranks=2,
        status=2,
    )
    assert done.stderr.count("error:") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("failing_rank", [0, 1])
@pytest.mark.parametrize("group_size", [1, 2])
def test_a_crash_on_any_rank_leaves_none_hanging(failing_rank, group_size):
    script = f"""
        from mpi4py import MPI
        from hpc.ranks import on_ranks

        def job(task, group):
            if MPI.COMM_WORLD.rank == {failing_rank}:
                raise KeyError("planted")
            while True:
                group.tick()

        on_ranks(None, lambda pool: pool.map(job, range(4), group_size={group_size}))
    """
    done = run_python("-c", textwrap.dedent(script), ranks=2)
    assert done.returncode != 0
    assert "planted" in done.stderr


def test_a_launcher_of_another_mpi_is_caught(tmp_path, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    done = run_command("solve", save_study(birth_death(), tmp_path / "s.toml"), "-o", tmp_path / "F.nc", status=2)
    assert "started 4 processes, but MPI sees 1" in done.stderr
