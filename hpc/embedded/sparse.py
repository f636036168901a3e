"""Implicit stages by SuperLU, for generators that are not banded."""

import numpy as np

from hpc.embedded.flows import Flows, apply_flows
from hpc.engine import ColumnStages
from hpc.network import Network
from hpc.rates import Rates
from hpc.simd import width


class SparseStages(ColumnStages):
    def __init__(self, flows: Flows, network: Network, slots: int) -> None:
        self.flows = flows
        super().__init__(slots, len(flows.starts) // 2, network.columns)

    def factorise(self, rates: Rates, scale: float) -> None:
        from scipy.sparse import csr_array, eye_array
        from scipy.sparse.linalg import splu

        starts, sources, terms, _ = self.flows
        self.rates, states = Rates(rates.weights * scale, rates.factors), self.blocks.shape[1]
        signs = np.repeat(np.tile([-1.0, 1.0], states), np.diff(starts))
        values = signs * self.rates.weights[terms, 0, 0] * rates.factors[sources, terms, 0]
        matrix = eye_array(states) - csr_array((values, sources, starts[::2]), (states, states), copy=True)
        # Column diagonal dominance makes pivoting needless, which keeps the ordering's low fill.
        self.factors = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def solve_columns(self, sides: np.ndarray) -> np.ndarray:
        return self.factors.solve(sides)

    def feed(self, probability: np.ndarray) -> np.ndarray:
        alone = np.zeros(self.blocks.shape[1:])
        alone[:, 0, 0] = probability
        return apply_flows(*self.flows[:3], *self.rates, alone, width(1))[:, 1:, 0]
