"""Stationary laws of three counted species, which are found without an LU."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import hyp1f1, poch
from studies import assert_information, lognormal, make_study, poisson_information

from adaptive_oed import InputError, fisher_information, solve
from hpc import stationary

CHAIN = {"-> A": "k", "A -> B": "r", "B -> C": "1.5", "C ->": "0.5"}


@pytest.fixture
def without_lu(monkeypatch):
    monkeypatch.setattr(stationary, "THICK", 0)
    monkeypatch.setattr(stationary, "SOLID", 0)
    monkeypatch.setattr(stationary, "implicit_euler", None)
    monkeypatch.setattr(stationary, "LEAST_PRODUCTS", 1e6)


def at_rest(reactions, species, parameters, engine, **more):
    return make_study(reactions, species, parameters, [0], engine=engine, start="stationary", **more)


def test_a_chain_of_conversions_is_poisson(engine, monkeypatch):
    study = at_rest(CHAIN, dict.fromkeys("ABC", 0), {"k": lognormal(4), "r": lognormal(1)}, engine)
    marches, march = [], stationary.March
    monkeypatch.setattr(stationary, "March", lambda *given: marches.append(1) or march(*given))
    exact = poisson_information(lambda k, r: np.array([[k / r], [k / 1.5], [k / 0.5]]), [4, 1])
    assert_information(fisher_information(study, nominal=True)["fim"], exact)
    assert marches


@pytest.mark.usefixtures("without_lu")
@pytest.mark.parametrize(("switching", "tolerance"), [(1, 1e-3), (1e-3, 1e-3), (1e-6, 1e-3), (0.01, 1e-8)])
def test_a_slow_gene_gives_the_poisson_beta_law(engine, switching, tolerance):
    """Steps alone would need a million times the decay's time."""
    reactions = {"Off -> On": "on", "On -> Off": 3 * switching, "On -> On + A": "12", "A ->": "1"}
    reactions |= {"-> B": "3", "B ->": "1"}
    species, solver = {"Off": 1, "On": 0, "A": 0, "B": 0}, {"tolerance": tolerance}
    study = at_rest(reactions, species, {"on": lognormal(switching)}, engine, observe=["A"], solver=solver)

    def law(on):
        counts, both = np.arange(45), on + 3 * switching
        share = poch(on, counts) / poch(both, counts)
        return stats.poisson.pmf(counts, 12) * share * hyp1f1(both - on, both + counts, 12)

    slope = (law(switching * (1 + 1e-5)) - law(switching * (1 - 1e-5))) / 2e-5
    exact = np.sum(slope**2 / law(switching)).reshape(1, 1, 1)
    assert_information(fisher_information(study, nominal=True)["fim"], exact, tolerance)


@pytest.mark.usefixtures("without_lu")
def test_a_chain_with_two_ends_is_refused(engine):
    reactions = {"S -> X": "k", "S -> Y": "1", "X -> X + A": "4", "A ->": "1", "-> B": "3", "B ->": "1"}
    study = at_rest(reactions, {"S": 1, "X": 0, "Y": 0, "A": 0, "B": 0}, {"k": lognormal(2)}, engine)
    with pytest.raises(InputError, match="no unique stationary law"):
        fisher_information(study, nominal=True)


@pytest.mark.usefixtures("without_lu")
@pytest.mark.parametrize("slowest", [0.5, 0.002])
def test_the_relaxation_time_is_that_of_the_slowest_part(engine, slowest):
    reactions = {
        "Off -> On": slowest / 4,
        "On -> Off": 3 * slowest / 4,
        "On -> On + A": "k",
        "A -> B": "1",
        "B ->": "2",
    }
    study = at_rest(reactions, {"Off": 1, "On": 0, "A": 0, "B": 0}, {"k": lognormal(5)}, engine)
    assert solve(study)["relaxation_time"].item() == pytest.approx(1 / slowest, rel=1e-3)


@pytest.mark.usefixtures("without_lu")
def test_a_law_that_starts_far_away_and_dies_out(engine):
    study = at_rest({"A -> B": "k", "B ->": "1"}, {"A": 40, "B": 30}, {"k": lognormal(2)}, engine)
    found = fisher_information(study, nominal=True)
    assert found["fim"].item() < 1e-12
    assert found.attrs["states"] < 5000


@pytest.mark.parametrize("species", ["A", "AB", "ABC"])
def test_an_unknown_that_only_sets_the_pace_tells_nothing_at_rest(species):
    reactions = {f"-> {name}": "6 * k" for name in species} | {f"{name} ->": "k" for name in species}
    study = at_rest(reactions, dict.fromkeys(species, 0), {"k": lognormal(2)}, "embedded")
    found = fisher_information(study, nominal=True)
    assert found["fim"].item() < 1e-9
    assert found.attrs["states"] < 100_000


def test_a_march_that_is_too_slow_gives_way_to_an_lu(engine, monkeypatch):
    for name in ("THICK", "SOLID", "MARCH_EFFORT"):
        monkeypatch.setattr(stationary, name, 0)
    reactions = {"-> A": "k", "A -> B": "1e6", "B -> A": "1e6", "B ->": "1"}
    study = at_rest(reactions, {"A": 0, "B": 0}, {"k": lognormal(4)}, engine)
    assert fisher_information(study, nominal=True)["fim"].item() == pytest.approx(8, rel=1e-3)
