"""The PETSc engine: sparse matrices and vectors, distributed over a group's ranks."""

import numpy as np

from hpc.engine import Series, Stages
from hpc.petsc.generator import Generator
from hpc.petsc.series import PetscSeries
from hpc.petsc.spectrum import nearest_eigenvalues
from hpc.petsc.stages import PetscStages
from hpc.rates import Rates
from hpc.space import StateSpace


class PetscEngine:
    """Takes one lane."""

    def __init__(self, space: StateSpace, lanes: int) -> None:
        self.space, self.generator = space, Generator(space)

    def apply(self, rates: Rates, block: np.ndarray) -> np.ndarray:
        generator = self.generator
        generator.assemble(rates)
        columns = generator.columns[0]
        columns.write(block)
        return generator.multiply(columns).read()

    def stages(self, kept: int, scratch: int = 0, rounding: float = 0) -> Stages:
        return PetscStages(self.generator, kept, scratch)

    def series(self) -> Series:
        return PetscSeries(self.generator)

    def eigenvalues(self, rates: Rates, shift: float | None, count: int) -> np.ndarray:
        return nearest_eigenvalues(self.generator, rates, shift, count)

    def close(self) -> None:
        self.generator.owned.close()
