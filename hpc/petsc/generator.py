"""The block generator as two PETSc matrices: A, and all the ∂A/∂θ_j stacked."""

from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from hpc.petsc.library import MPI, PREFIX, PETSc
from hpc.petsc.rows import Rows
from hpc.rates import Rates
from hpc.space import StateSpace


class Generator:
    """Every PETSc object on this space is registered in `owned`, since parallel objects leak until destroyed."""

    def __init__(self, space: StateSpace) -> None:
        self.space, self.comm, self.owned = space, space.group.comm or MPI.COMM_SELF, ExitStack()
        self.rows, sizes = Rows(space), (len(space), space.total)
        self.matrix = self.own(PETSc.Mat().create(self.comm))
        self.matrix.setSizes((sizes, sizes))
        self.matrix.setType("aij")
        self.matrix.setOptionsPrefix(PREFIX)
        self.matrix.setFromOptions()
        self.derivatives = _Derivatives(self) if space.network.columns > 1 else None

    def own(self, thing: Any) -> Any:
        self.owned.callback(thing.destroy)
        return thing

    def vector(self, array: np.ndarray, *, local: bool = False) -> Any:
        """A vector that shares the memory of `array`, which is this rank's part of it unless it is `local`."""
        return self.own(PETSc.Vec().createWithArray(array.reshape(-1), comm=MPI.COMM_SELF if local else self.comm))

    @cached_property
    def columns(self) -> tuple["Columns", "Columns"]:
        """Two blocks to multiply."""
        return Columns(self), Columns(self)

    def assemble(self, rates: Rates, scale: float = 1, shift: float = 0) -> None:
        """Hold shift·I + scale·G."""
        weights, laws = scale * rates.weights, np.arange(len(rates.weights)) < len(self.space.network.reactions)
        rows = self.rows.fill(self.rows.room(laws[:, None]), laws[:, None], Rates(weights[:, :1], rates.factors), shift)
        self.rows.make_global(rows[1])
        if self.matrix.isAssembled():
            self.matrix.setValuesCSR(*rows)
        else:
            self.matrix.setPreallocationCSR(rows)
        self.matrix.assemble()
        del rows
        if self.derivatives:
            self.derivatives.assemble(Rates(weights[:, 1:], rates.factors))

    def multiply(self, columns: "Columns") -> "Columns":
        """The product with `columns`; it is overwritten by their next product."""
        if columns.product is None:
            columns.product = Columns(self, self.own(self.matrix.matMult(columns.dense)))
        else:
            self.matrix.matMult(columns.dense, columns.product.dense)
        if self.derivatives:
            self.derivatives.add(columns.first, columns.product.rest)
        return columns.product


class Columns:
    """A block stored column by column, seen as a dense matrix, as one long vector, by its first column and the rest."""

    def __init__(self, generator: Generator, dense: Any = None) -> None:
        space = generator.space
        if dense is None:
            sizes = (len(space), space.total), (None, space.network.columns)
            dense = generator.own(PETSc.Mat().createDense(sizes, comm=generator.comm).setUp())
            dense.assemble()
        self.dense, self.array = dense, dense.getDenseArray().T
        self.flat, self.first = generator.vector(self.array), generator.vector(self.array[0])
        self.rest = generator.vector(self.array[1:], local=True)
        self.product: Columns | None = None

    def write(self, block: np.ndarray) -> None:
        # Through PETSc, which otherwise would trust the norms that it has cached.
        with self.flat as values:
            values.reshape(self.array.shape)[:] = block[:, :, 0].T

    def read(self) -> np.ndarray:
        return self.array.T[:, :, None].copy()


class _Derivatives:
    """This rank's rows of every ∂A/∂θ_j, on the near states. A parallel matrix would need more memory for each row."""

    def __init__(self, generator: Generator) -> None:
        self.rows, own = generator.rows, generator.own
        self.present = np.ascontiguousarray(generator.space.network.sourced[:, 1:])
        self.room, self.matrix = self.rows.room(self.present), own(PETSc.Mat())
        self.near, self.halo = np.empty(len(generator.space) + len(self.rows.halo)), np.empty(len(self.rows.halo))
        self.near_vector, self.halo_vector = (generator.vector(array, local=True) for array in (self.near, self.halo))
        wanted = own(PETSc.IS().createGeneral(self.rows.halo.astype(PETSc.IntType), MPI.COMM_SELF))
        spread = generator.vector(self.near[: len(generator.space)])
        self.scatter = own(PETSc.Scatter().create(spread, wanted, self.halo_vector, None))

    def assemble(self, rates: Rates) -> None:
        rows = self.rows.fill(self.room, self.present, rates, 0.0)
        if not self.matrix:
            # It shares the arrays, so later values need no copy.
            self.matrix.createAIJWithArrays((len(rows[0]) - 1, len(self.near)), rows, comm=MPI.COMM_SELF)
        self.matrix.stateIncrease()

    def add(self, probability: Any, total: Any) -> None:
        """Add (∂A/∂θ_j)·`probability` to the j-th part of the local vector `total`."""
        below, end = self.rows.below, self.rows.below + len(self.rows.space)
        if self.rows.space.group.size > 1:
            self.scatter.scatter(probability, self.halo_vector)
            self.near[:below], self.near[end:] = self.halo[:below], self.halo[below:]
        self.near[below:end] = probability.array_r
        self.matrix.multAdd(self.near_vector, total, total)
