"""The block generator as two PETSc matrices: A, and all the ∂A/∂θ_j stacked."""

from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from hpc.petsc.library import MPI, PREFIX, PETSc
from hpc.rates import Rates
from hpc.space import StateSpace


class Generator:
    """Every PETSc object on this space is registered in `owned`, since parallel objects leak until destroyed."""

    def __init__(self, space: StateSpace) -> None:
        self.space, self.comm, self.owned = space, space.group.comm or MPI.COMM_SELF, ExitStack()
        network = space.network
        self.matrix = _Stacked(self, [(term, 0) for term in range(len(network.reactions))], 1)
        self.derivatives = _Stacked(self, np.argwhere(network.sourced).tolist(), network.columns)

    def own(self, thing: Any) -> Any:
        self.owned.callback(thing.destroy)
        return thing

    def vector(self, array: np.ndarray) -> Any:
        """A vector that shares the memory of `array`, this rank's part of it."""
        return self.own(PETSc.Vec().createWithArray(array.reshape(-1), comm=self.comm))

    @cached_property
    def columns(self) -> tuple["Columns", "Columns"]:
        """Two blocks to multiply."""
        return Columns(self), Columns(self)

    def assemble(self, rates: Rates, scale: float = 1, shift: float = 0) -> None:
        """Hold shift·I + scale·G."""
        self.matrix.assemble(rates, scale, shift)
        self.derivatives.assemble(rates, scale, 0)

    def multiply(self, columns: "Columns") -> "Columns":
        """The product with `columns`; it is overwritten by their next product."""
        if columns.product is None:
            columns.product = Columns(self, self.own(self.matrix.petsc.matMult(columns.dense)))
        else:
            self.matrix.petsc.matMult(columns.dense, columns.product.dense)
        self.derivatives.petsc.multAdd(columns.first, columns.product.flat, columns.product.flat)
        return columns.product


class Columns:
    """A block stored column by column, seen as a dense matrix, as one long vector, and by its first column."""

    def __init__(self, generator: Generator, dense: Any = None) -> None:
        space = generator.space
        if dense is None:
            sizes = (len(space), space.total), (None, space.network.columns)
            dense = generator.own(PETSc.Mat().createDense(sizes, comm=generator.comm).setUp())
            dense.assemble()
        self.dense, self.array = dense, dense.getDenseArray().T
        self.flat, self.first = generator.vector(self.array), generator.vector(self.array[0])
        self.product: Columns | None = None

    def write(self, block: np.ndarray) -> None:
        # Through PETSc, which otherwise would trust the norms that it has cached.
        with self.flat as values:
            values.reshape(self.array.shape)[:] = block[:, :, 0].T

    def read(self) -> np.ndarray:
        return self.array.T[:, :, None].copy()


class _Stacked:
    """Σ w_kj B_k over the (term k, column j) `pairs`, with column j's rows in a rank's j-th run of rows."""

    def __init__(self, generator: Generator, pairs: list[Any], runs: int) -> None:
        space = generator.space
        self.space, self.pairs = space, pairs
        self.diagonals = sorted({column for _, column in pairs})
        self.mask = np.zeros((len(space.network.term_reactions), space.network.columns))
        self.sources, rows, everywhere = [], [], np.arange(len(space), dtype=np.int32)
        for term, column in pairs:
            self.mask[term, column] = 1
            targets = space.targets[:, space.network.term_reactions[term]]
            self.sources.append(everywhere[targets >= 0])
            rows.append(self._rows(targets[self.sources[-1]], column, runs))
        rows += [self._rows(space.offset + everywhere, column, runs) for column in self.diagonals]
        sources = np.concatenate([everywhere[:0], *self.sources, *[everywhere] * len(self.diagonals)])

        sizes = (runs * len(space), runs * space.total), (len(space), space.total)
        self.petsc = generator.own(PETSc.Mat().create(generator.comm))
        self.petsc.setSizes(sizes)
        self.petsc.setType("aij")
        self.petsc.setOptionsPrefix(PREFIX)
        self.petsc.setFromOptions()
        self.petsc.setPreallocationCOO(np.concatenate([everywhere[:0], *rows]), space.offset + sources)

    def _rows(self, states: np.ndarray, column: int, runs: int) -> np.ndarray:
        starts = self.space.starts
        owners = np.searchsorted(starts, states, side="right") - 1 if len(starts) > 2 else 0
        return (states + (runs - 1) * starts[owners] + column * np.diff(starts)[owners]).astype(PETSc.IntType)

    def assemble(self, rates: Rates, scale: float, shift: float) -> None:
        weights, factors = scale * rates.weights[:, :, 0], rates.factors[:, :, 0]
        flows = [
            weights[term, column] * factors[:, term][sources]
            for (term, column), sources in zip(self.pairs, self.sources, strict=True)
        ]
        diagonals = shift - (weights * self.mask).T[self.diagonals] @ factors.T
        self.petsc.setValuesCOO(np.concatenate([*flows, diagonals.ravel()]))
