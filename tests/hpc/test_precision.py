"""Banded solves without sensitivities, which take single precision at ordinary tolerances."""

import numpy as np
import pytest
from scipy import stats
from studies import birth_death_mean, lognormal, make_study

from adaptive_oed.model import Model
from hpc.accuracy import Accuracy
from hpc.embedded.banded import PlainStages
from hpc.engine import implicit_euler
from hpc.group import Group
from hpc.workspace import Workspace

GENE = {"Off": 1, "On": 0, "rna": 0}


def flickering(speed):
    """Both gene states transcribe alike, so the count is Poisson however fast they switch."""
    reactions = {"Off -> On": speed, "On -> Off": 3 * speed, "On -> On + rna": "k", "Off -> Off + rna": "k"}
    study = make_study(reactions | {"rna ->": "0.5"}, GENE, {"k": lognormal(30)}, [1], observe=["rna"])
    model = Model(study, sensitivities=False)
    return model, model.parameters(np.linspace(20, 40, 16)[:, None], [0] * 16)


def euler_steps(speed):
    """One long step from the start, off the edge of the first space: in single precision if possible, and in double."""
    model, parameters = flickering(speed)
    work = Workspace(model.solver.plan(), parameters, 1.0, Accuracy(1e-3, 1e-3), Group())
    (rates,) = work.laws.at(np.zeros(1))
    stages = [PlainStages(work.space, 2, 0, len(parameters), rounding) for rounding in (1e-5, 0)]
    return stages[0], *(implicit_euler(own, rates, 0.3)(work.method.block) for own in stages)


@pytest.mark.parametrize("speed", [1, 1e12])
def test_single_precision_keeps_every_probability_and_the_loss(speed):
    stages, single, double = euler_steps(speed)
    assert stages.room.precision is np.float32
    np.testing.assert_allclose(single, double, rtol=1e-5, atol=1e-25)
    lost = 1 - double.sum(axis=0)
    assert lost.min() < 1e-8
    np.testing.assert_allclose(1 - single.sum(axis=0), lost, rtol=1e-4, atol=1e-13)


def test_rates_beyond_single_precision_are_solved_in_double():
    _, first, double = euler_steps(1e45)
    np.testing.assert_array_equal(first, double)
    assert first.sum(axis=0) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("speed", [1, 1e9])
def test_a_stiff_gene_gives_the_poisson_law_and_a_tiny_loss(speed):
    model, parameters = flickering(speed)
    times = np.array([0.3, 2, 30])
    for time, snapshot in zip(times, model.solver.solve(parameters, times, Accuracy(1e-4, 1e-9), Group()), strict=True):
        counts, block = snapshot.marginal(model.observed["count"])
        exact = stats.poisson.pmf(counts, birth_death_mean(np.linspace(20, 40, 16), 0.5, time))
        assert np.abs(block[:, 0] - exact).sum(axis=0).max() < 2e-4
        assert np.abs(snapshot.lost).max() < 2e-9
