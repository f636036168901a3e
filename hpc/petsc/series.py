"""The Chebyshev recurrence on PETSc matrices."""

import numpy as np

from hpc.petsc.generator import Columns, Generator
from hpc.rates import Rates


class PetscSeries:
    def __init__(self, generator: Generator) -> None:
        self.generator, self.sum = generator, Columns(generator)
        self.previous, self.current = generator.columns

    def load(self, rates: Rates) -> float:
        space = self.generator.space
        fastest = max(rates.fastest(len(space.network.reactions), space.group), 1e-50)
        self.generator.assemble(rates, 2 / fastest, 2)
        return fastest

    def begin(self, block: np.ndarray, coefficient: float) -> None:
        self.current.write(block)
        self.sum.write(coefficient * block)
        self.opening = True

    def extend(self, coefficients: np.ndarray) -> float:
        for k in range(len(coefficients)):
            product = self.generator.multiply(self.current).flat
            if self.opening:
                self.previous.flat.axpby(0.5, 0, product)
                self.opening = False
            else:
                self.previous.flat.aypx(-1, product)
            self.previous, self.current = self.current, self.previous
            if k % 2:
                self.sum.flat.maxpy(coefficients[k - 1 : k + 1], [self.previous.flat, self.current.flat])
        return self.generator.space.group.sum(np.abs(self.current.array[0]).sum())

    def result(self) -> np.ndarray:
        return self.sum.read()
