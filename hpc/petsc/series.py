"""The Chebyshev recurrence on PETSc matrices."""

import numpy as np
from scipy.linalg.blas import dasum

from hpc.petsc.generator import Columns, Generator
from hpc.rates import Rates


class PetscSeries:
    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.sums: list[Columns] = []
        self.previous, self.current = generator.columns

    def load(self, rates: Rates, focus: float) -> float:
        space = self.generator.space
        fastest = max(rates.fastest(len(space.network.reactions), space.group), 1e-50)
        self.generator.assemble(rates, 2 / focus / fastest, 2 / focus)
        return fastest

    def begin(self, block: np.ndarray | None, coefficients: np.ndarray) -> None:
        self.sums += [Columns(self.generator) for _ in range(len(coefficients) - len(self.sums))]
        self.active, self.opening = self.sums[: len(coefficients)], True
        if block is None:
            self.sums[0].flat.copy(self.current.flat)
        else:
            self.current.write(block)
        for total, coefficient in zip(self.active, coefficients, strict=True):
            total.flat.axpby(coefficient, 0, self.current.flat)

    def extend(self, coefficients: np.ndarray) -> tuple[float, float]:
        for k in range(coefficients.shape[1]):
            product = self.generator.multiply(self.current).flat
            if self.opening:
                self.previous.flat.axpby(0.5, 0, product)
                self.opening = False
            else:
                self.previous.flat.aypx(-1, product)
            self.previous, self.current = self.current, self.previous
            if k % 2:
                for total, own in zip(self.active, coefficients, strict=True):
                    total.flat.maxpy(own[k - 1 : k + 1], [self.previous.flat, self.current.flat])
        norms = self.generator.space.group.sum([dasum(column) if len(column) else 0.0 for column in self.current.array])
        return norms[0], sum(norms[1:])

    def results(self) -> np.ndarray:
        # `Columns.read` would copy each sum twice.
        return np.array([total.array.T[:, :, None] for total in self.active], order="C")
