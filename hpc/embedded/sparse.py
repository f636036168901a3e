"""Implicit stages by SuperLU, for generators that are not banded."""

import numpy as np

from hpc.embedded.flows import Flows, apply_flows
from hpc.network import Network
from hpc.rates import Rates
from hpc.simd import width


class SparseStages:
    def __init__(self, flows: Flows, network: Network, slots: int) -> None:
        self.flows = flows
        self.blocks = np.zeros((slots, len(flows.starts) // 2, network.columns, 1))

    def factorise(self, rates: Rates, scale: float) -> None:
        from scipy.sparse import csr_array, eye_array
        from scipy.sparse.linalg import splu

        starts, sources, terms, _ = self.flows
        self.rates, states = Rates(rates.weights * scale, rates.factors), self.blocks.shape[1]
        signs = np.repeat(np.tile([-1.0, 1.0], states), np.diff(starts))
        values = signs * self.rates.weights[terms, 0, 0] * rates.factors[sources, terms, 0]
        matrix = eye_array(states) - csr_array((values, sources, starts[::2]), (states, states), copy=True)
        # Column diagonal dominance makes pivoting needless, which keeps the ordering's low fill.
        self.factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def combine(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        self.blocks[slot] = np.tensordot(coefficients, self.blocks[slots[: len(coefficients)]], 1)

    def solve(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        self.combine(slot, slots, coefficients)
        block = self.blocks[slot]
        alone = np.zeros_like(block)
        alone[:, 0] = block[:, 0] = self.factors.solve(block[:, 0])
        if block.shape[1] > 1:
            fed = apply_flows(*self.flows[:3], *self.rates, alone, width(1))
            block[:, 1:, 0] = self.factors.solve(block[:, 1:, 0] + fed[:, 1:, 0])
