"""Chebyshev series on ragged state spaces, against dense linear algebra."""

import numpy as np
import pytest
from scipy.linalg import expm
from studies import lognormal, make_study

from adaptive_oed.model import Model
from hpc.accuracy import Accuracy
from hpc.group import Group
from hpc.methods import Lessons
from hpc.methods.exponential import Exponential
from hpc.rates import Laws
from hpc.space import StateSpace

EQUATIONS = ["-> A", "-> 3 B", "A ->", "B ->", "A -> B", "2 A -> B", "A + B -> 2 A", "B -> B + A", "-> A + B"]


@pytest.mark.parametrize("ovals", [0, 1])
@pytest.mark.parametrize("seed", range(8))
def test_any_set_of_states_gives_the_matrix_exponential(engine, seed, ovals):
    """Rows have gaps, and run along whichever reaction links most states. There are 0 to 7 unknowns."""
    random = np.random.default_rng(seed)
    equations = random.choice(EQUATIONS, 5, replace=False)
    names = [f"k{i}" for i in range(7)]
    reactions = {str(own): f"{names[i]} / (1 + A / {names[5 + i % 2]})" for i, own in enumerate(equations)}
    parameters = {name: lognormal(0.5) if i < seed else 0.5 for i, name in enumerate(names)}
    model = Model(make_study(reactions, {"A": 1, "B": 1}, parameters, [1], engine=engine), sensitivities=True)
    plan, values = model.solver.plan(), model.parameters(model.nominal[None], [0])
    box = np.indices((11, 6)).reshape(2, -1).T
    box = box[(box <= plan.lattice.safe).all(axis=1) & (random.random(len(box)) < 0.8)]
    space = StateSpace.of(plan.network, plan.lattice, values, Group(), box)
    laws, own = Laws(plan.network, values, space, Group(), 1.0), plan.engine(space, 1)

    (rates,), block = laws.at(np.zeros(1)), random.random((len(space), 1 + seed, 1))
    generator = np.zeros((len(space), 1 + seed) * 2)
    for term, reaction in enumerate(plan.network.term_reactions):
        coupling = rates.weights[term, 0, 0] * np.eye(1 + seed)
        coupling[1:, 0] = rates.weights[term, 1:, 0]
        for state, target in enumerate(space.targets[:, reaction]):
            generator[state, :, state] -= rates.factors[state, term, 0] * coupling
            if target >= 0:
                generator[target, :, state] += rates.factors[state, term, 0] * coupling

    marks = np.array([0.2, 0.5, 0.7])[: seed % 4]
    trial = Exponential(own, block, Accuracy(1e-6, 1e-6), Lessons(ovals=ovals)).attempt(laws.at, 0.4, marks)
    own.close()
    for share, found in zip([*marks, 1], [*trial.passed, trial.block], strict=True):
        exact = expm(0.4 * share * generator.reshape(block.size, -1)) @ block.ravel()
        np.testing.assert_allclose(found.ravel(), exact, atol=1e-9)
