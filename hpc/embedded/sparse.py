"""Implicit stages by SuperLU, and eigenvalues by ARPACK, for one lane."""

from functools import partial

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array
from scipy.sparse.linalg import eigs, splu

from hpc.embedded.flows import Flows, apply_flows
from hpc.engine import KRYLOV_RESIDUAL, KRYLOV_VECTORS, ColumnStages
from hpc.network import Network
from hpc.rates import Rates
from hpc.simd import width


def _matrix(flows: Flows, rates: Rates) -> csc_array:
    """The generator A."""
    starts, sources, terms, _ = flows
    states = len(starts) // 2
    signs = np.repeat(np.tile([-1.0, 1.0], states), np.diff(starts))
    values = signs * rates.weights[terms, 0, 0] * rates.factors[sources, terms, 0]
    return csr_array((values, sources, starts[::2]), (states, states)).tocsc()


def nearest_eigenvalues(flows: Flows, rates: Rates, shift: float | None, count: int) -> np.ndarray:
    matrix = _matrix(flows, rates)
    # ARPACK cannot find all of a matrix's eigenvalues.
    if matrix.shape[0] <= count + 1:
        return np.linalg.eigvals(matrix.toarray())
    search = partial(eigs, k=count, v0=np.linspace(1, 2, matrix.shape[0]), return_eigenvectors=False)
    if shift is not None:
        return search(matrix, sigma=shift)
    # ARPACK's tolerance is relative to each eigenvalue, and one is 0.
    fastest = -matrix.diagonal().min()
    moved = matrix.T + fastest * eye_array(matrix.shape[0])
    return search(moved, which="LR", ncv=KRYLOV_VECTORS, tol=KRYLOV_RESIDUAL) - fastest


class SparseStages(ColumnStages):
    def __init__(self, flows: Flows, network: Network, kept: int, scratch: int) -> None:
        self.flows = flows
        super().__init__(kept, scratch, len(flows.starts) // 2, network.columns)

    def factorise(self, rates: Rates, scale: float) -> None:
        self.rates = Rates(rates.weights * scale, rates.factors)
        matrix = eye_array(self.blocks.shape[1], format="csc") - _matrix(self.flows, self.rates)
        # Column diagonal dominance makes pivoting needless, which keeps the ordering's low fill.
        self.factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def solve_columns(self, sides: np.ndarray) -> np.ndarray:
        return self.factors.solve(sides)

    def feed(self, probability: np.ndarray) -> np.ndarray:
        alone = np.zeros(self.blocks.shape[1:])
        alone[:, 0, 0] = probability
        return apply_flows(*self.flows[:3], *self.rates, alone, width(1))[:, 1:, 0]
