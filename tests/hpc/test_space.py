import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy_baseline import solve_box
from studies import assert_information, lognormal, make_study

from adaptive_oed import fisher_information
from adaptive_oed.model import Model
from hpc.group import Group
from hpc.space import OUTSIDE, SILENT, StateSpace

sides = st.lists(st.sampled_from("ABC"), max_size=3).map(" + ".join)


@given(st.sets(st.tuples(sides, sides), min_size=1, max_size=4), st.tuples(*[st.integers(0, 3)] * 3))
def test_a_space_holds_reachable_states_and_links_them(equations, start):
    reactions = {f"{used} -> {made}": "1" for used, made in sorted(equations)}
    solver = Model(make_study(reactions, dict(zip("ABC", start, strict=True)), {}, [1]), sensitivities=False).solver
    network, first = (solver.network, StateSpace.at_start(solver.network, solver.lattice, solver.typical, Group()))
    space = first.with_keys(first.surroundings(np.ones(1, bool), np.zeros(1, int), np.array([4]), 10**6))

    def successors(state):
        for reaction, (used, change) in enumerate(zip(network.used, network.changes, strict=True)):
            if (state >= used).all() and change.any():
                yield reaction, tuple(state + change)

    reached = {start}
    for _ in range(4):
        reached |= {target for state in reached for _, target in successors(np.array(state))}
    index = {tuple(state): i for i, state in enumerate(space.counts)}
    assert set(index) == reached
    for state, targets in zip(space.counts, space.targets, strict=True):
        expected = dict.fromkeys(range(len(targets)), SILENT)
        expected |= {reaction: index.get(target, OUTSIDE) for reaction, target in successors(state)}
        assert list(targets) == list(expected.values())


@pytest.mark.parametrize("gene_states", [2, 3, 4, 7])
def test_every_band_width_matches_scipy(gene_states):
    names = [f"G{i}" for i in range(gene_states)]
    reactions = {"A ->": "g", f"{names[-1]} -> {names[-1]} + A": "k", f"{names[-1]} -> G0": "2"}
    reactions |= {f"{first} -> {second}": "3" for first, second in itertools.pairwise(names)}
    species = {"A": 0} | dict.fromkeys(names, 0) | {"G0": 1}
    study = make_study(reactions, species, {"k": lognormal(25), "g": lognormal(1)}, [1, 4], observe=["A"])
    assert Model(study, sensitivities=True).solver.band == gene_states
    assert_information(
        fisher_information(study, nominal=True)["fim"], solve_box(study, {"A": 70}, method="RK45", rtol=1e-8).fim
    )
