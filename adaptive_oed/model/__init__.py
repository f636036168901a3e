"""A study's model, ready to solve."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import sympy

from adaptive_oed.model.network import Directions, build_network
from adaptive_oed.model.noise import CompiledNoise
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import nominal_values
from adaptive_oed.study.symbolic import interpret
from hpc.solver import EngineName, Solver

SPARING_VALUES = 200_000


class Model:
    """The solver for a study, and the maps between the study's names and the solver's arrays.

    Attributes:
        observed: For each assay, the matrix (quantity, species) of what it counts.
        records: For each assay, what it keeps of a sample.
        noise: For each assay that has any, its noise.
    """

    def __init__(self, study: Study, *, sensitivities: bool) -> None:
        symbolic = interpret(study)
        unknowns = study.unknowns
        symbols = {name: sympy.Symbol(name) for name in study.parameters}
        scales = {symbols[name]: symbols[name] if prior.logarithmic else 1 for name, prior in unknowns.items()}
        directions = Directions(scales if sensitivities else {})
        network = build_network(study, symbolic, directions)

        self.observed = symbolic.readings.observed
        self.records = {name: assay.records for name, assay in study.assays.items()}
        self.noise = {
            assay: CompiledNoise(chains, directions, list(symbols.values()), set(scales))
            for assay, chains in symbolic.readings.noise.items()
        }
        self.tolerance = study.solver.tolerance
        self.conditions = list(study.conditions)
        self.unknowns = list(unknowns)
        self.nominal = nominal_values(study)[0]
        self.logarithmic = np.array([prior.logarithmic for prior in unknowns.values()])
        self._unknown_columns = [list(symbols).index(name) for name in unknowns]
        known = {name: 0.0 if name in unknowns else value for name, value in study.parameters.items()}
        self._known = np.array(
            [[*(known | changes).values(), *[0.0] * len(network.impulses)] for changes in study.conditions.values()]
        )

        every = range(len(self.conditions))
        typical = self.parameters(np.tile(self.nominal, (len(every), 1)), every)
        self.ranks = study.solver.ranks_per_sample or 1
        # The embedded engine is the faster on one rank for every model measured; only PETSc can use more.
        engine: EngineName = "petsc" if study.solver.engine == "petsc" or self.ranks > 1 else "embedded"
        self.solver = Solver(network, typical, engine=engine, most_states=study.solver.max_states)

    def sparing(self) -> "Model":
        """This model, refusing the rare parameter sets whose state spaces would cost more than all the rest."""
        spared = copy(self)
        spared.solver = copy(self.solver)
        spared.solver.most_states = min(self.solver.most_states, SPARING_VALUES // self.solver.vector)
        spared.solver.alike_lanes = self.solver.lanes
        return spared

    def parameters(self, theta: np.ndarray, conditions: Sequence[int] | np.ndarray) -> np.ndarray:
        """The solver's parameter sets, for rows of unknowns in natural units and the condition of each."""
        values = self._known[np.asarray(conditions)]
        values[:, self._unknown_columns] = theta
        return values

    def describe(self, theta: np.ndarray, condition: int) -> str:
        """Name a parameter set in an error message."""
        parts = [f"{name} = {value:.4g}" for name, value in zip(self.unknowns, theta, strict=True)]
        if len(self.conditions) > 1:
            parts.append(f"condition {self.conditions[condition]!r}")
        return f" ({', '.join(parts)})" if parts else ""
