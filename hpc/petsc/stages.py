"""Implicit stages by a PETSc linear solver."""

from typing import Any

import numpy as np

from hpc.engine import ColumnStages
from hpc.errors import AccuracyError
from hpc.petsc.generator import Generator
from hpc.petsc.library import PREFIX, PETSc
from hpc.rates import Rates


def prefer_direct(solver: Any, ranks: int) -> None:
    """Make a KSP direct if PETSc has an LU for this many ranks, and otherwise tighten its Krylov method."""
    parallel = [name for name in ("mumps", "superlu_dist") if PETSc.Sys.hasExternalPackage(name)]
    if packages := ["petsc"] if ranks == 1 else parallel:
        solver.setType("preonly")
        solver.getPC().setType("lu")
        solver.getPC().setFactorSolverType(packages[0])
    else:
        solver.setType("gmres")
        solver.getPC().setType("bjacobi")
    solver.setTolerances(rtol=1e-13)


class PetscStages(ColumnStages):
    def __init__(self, generator: Generator, kept: int, scratch: int) -> None:
        states, columns = len(generator.space), generator.space.network.columns
        super().__init__(kept, scratch, states, columns)
        self.generator, self.solver = generator, generator.own(PETSc.KSP().create(generator.comm))
        self.solver.setOptionsPrefix(PREFIX)
        self.solver.setOperators(generator.matrix)
        prefer_direct(self.solver, generator.space.group.size)
        self.solver.setFromOptions()
        self.side, self.solution = generator.vector(np.zeros(states)), generator.vector(np.zeros(states))
        self.fed = generator.vector(np.zeros((columns - 1, states)), local=True)

    def factorise(self, rates: Rates, scale: float) -> None:
        self.generator.assemble(rates, -scale, 1)

    def solve_columns(self, sides: np.ndarray) -> np.ndarray:
        solutions = np.empty(sides.shape[::-1])
        for column in range(len(solutions)):
            self.side.array = sides[:, column]
            self.solver.solve(self.side, self.solution)
            if (reason := self.solver.getConvergedReason()) < 0:
                raise AccuracyError(f"PETSc's linear solver failed with KSPConvergedReason {reason}")
            solutions[column] = self.solution.array_r
        return solutions.T

    def feed(self, probability: np.ndarray) -> np.ndarray:
        assert self.generator.derivatives
        self.side.array, self.fed.array = probability, 0
        self.generator.derivatives.add(self.side, self.fed)
        return -self.fed.array_r.reshape(self.blocks.shape[2] - 1, -1).T
