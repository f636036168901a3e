"""The embedded engine: numba kernels on one rank."""

from functools import cached_property

import numpy as np

from hpc.embedded.banded import BandedStages, PlainStages
from hpc.embedded.chebyshev import ChebyshevSeries
from hpc.embedded.flows import Flows, apply_flows
from hpc.embedded.lanewise import LanewiseSeries
from hpc.embedded.sparse import SparseStages, nearest_eigenvalues
from hpc.engine import Series, Stages
from hpc.rates import Rates
from hpc.simd import vector_for
from hpc.space import StateSpace


class EmbeddedEngine:
    def __init__(self, space: StateSpace, lanes: int) -> None:
        self.space, self.lanes = space, lanes

    @cached_property
    def flows(self) -> Flows:
        return Flows.of(self.space)

    def apply(self, rates: Rates, block: np.ndarray) -> np.ndarray:
        return apply_flows(*self.flows[:3], *rates, block, vector_for(self.lanes))

    def stages(self, kept: int, scratch: int = 0, rounding: float = 0) -> Stages:
        if self.lanes == 1:
            return SparseStages(self.flows, self.space.network, kept, scratch)
        if self.space.network.columns == 1:
            return PlainStages(self.space, kept, scratch, self.lanes, rounding)
        return BandedStages(self.space, kept, scratch)

    def series(self) -> Series:
        return ChebyshevSeries(self.space) if self.lanes == 1 else LanewiseSeries(self.space)

    def eigenvalues(self, rates: Rates, shift: float | None, count: int) -> np.ndarray:
        return nearest_eigenvalues(self.flows, rates, shift, count)

    def close(self) -> None:
        """Garbage collection frees everything."""
