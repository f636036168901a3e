"""Implicit stages by a PETSc linear solver."""

import numpy as np

from hpc.engine import ColumnStages
from hpc.errors import AccuracyError
from hpc.petsc.generator import Generator
from hpc.petsc.library import PREFIX, PETSc
from hpc.rates import Rates


def linear_solver(generator: Generator) -> "PETSc.KSP":
    """A solver for `generator.matrix`: direct where PETSc has a factorisation, else its default Krylov method."""
    solver = generator.own(PETSc.KSP().create(generator.comm))
    solver.setOptionsPrefix(PREFIX)
    solver.setOperators(generator.matrix.petsc)
    solver.setTolerances(rtol=1e-13)
    packages = [name for name in ("mumps", "superlu_dist") if PETSc.Sys.hasExternalPackage(name)]
    if generator.space.group.size == 1:
        packages = ["petsc"]
    if packages:
        solver.setType("preonly")
        solver.getPC().setType("lu")
        solver.getPC().setFactorSolverType(packages[0])
    solver.setFromOptions()
    return solver


class PetscStages(ColumnStages):
    def __init__(self, generator: Generator, slots: int) -> None:
        states, columns = len(generator.space), generator.space.network.columns
        super().__init__(slots, states, columns)
        self.generator, self.solver = generator, linear_solver(generator)
        self.side, self.solution = generator.vector(np.zeros(states)), generator.vector(np.zeros(states))
        self.fed = generator.vector(np.zeros((columns, states)))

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
        self.side.array = probability
        self.generator.derivatives.petsc.mult(self.side, self.fed)
        return -self.fed.array_r.reshape(self.blocks.shape[2], -1)[1:].T
