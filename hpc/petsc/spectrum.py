"""The generator's slowest modes, by SLEPc."""

import numpy as np

from hpc.engine import KRYLOV_RESIDUAL, KRYLOV_VECTORS
from hpc.errors import AccuracyError
from hpc.petsc.generator import Generator
from hpc.petsc.library import PREFIX, SLEPc
from hpc.petsc.stages import prefer_direct
from hpc.rates import Rates

MOST_RESIDUAL = 1e-6


def nearest_eigenvalues(generator: Generator, rates: Rates, shift: float | None, count: int) -> np.ndarray:
    """`shift` must not be 0: A is singular there, and SLEPc would not say so."""
    generator.assemble(rates)
    solver, count = generator.own(SLEPc.EPS().create(generator.comm)), min(count, generator.space.total)
    solver.setOptionsPrefix(PREFIX)
    solver.setOperators(generator.matrix)
    solver.setProblemType(SLEPc.EPS.ProblemType.NHEP)
    if shift is None:
        solver.setDimensions(count, KRYLOV_VECTORS)
        solver.setWhichEigenpairs(SLEPc.EPS.Which.LARGEST_REAL)
        solver.setConvergenceTest(SLEPc.EPS.Conv.NORM)
        solver.setTolerances(KRYLOV_RESIDUAL)
    else:
        solver.setDimensions(count)
        solver.setTarget(shift)
        solver.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
        solver.getST().setType("sinvert")
        prefer_direct(solver.getST().getKSP(), generator.space.group.size)
    solver.setFromOptions()
    solver.solve()
    found = range(min(count, solver.getConverged()))
    residuals = [solver.computeError(i, SLEPc.EPS.ErrorType.BACKWARD) for i in found]
    if len(found) < count or max(residuals) > MOST_RESIDUAL:
        raise AccuracyError(f"SLEPc did not find the {count} slowest modes of the generator")
    return np.array([solver.getEigenvalue(i) for i in found])
