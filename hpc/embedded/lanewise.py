"""Chebyshev series without sensitivities, with one parameter set in each lane of a vector.

Such a solve spends most of its time on steering and on its state space, which the lanes share.
"""

import numpy as np

from hpc.embedded.recurrence import Recurrence
from hpc.jit import kernel
from hpc.rates import Rates
from hpc.simd import (
    LANES,
    aligned,
    fma,
    larger,
    largest,
    load,
    load_shared,
    magnitude,
    opaque,
    splat,
    store,
    width,
)
from hpc.space import StateSpace
from hpc.space.search import find_origins

_VECTOR = width(LANES)


class LanewiseSeries:
    def __init__(self, space: StateSpace) -> None:
        self.origins, _, band = find_origins(space.targets, 0, 0)
        self.recurrence, self.reactions = Recurrence(1, len(space), band), self.origins.shape[1]
        # Where a reaction has no origin, or only fills the last pair, it reads the first state with a factor of 0.
        self.sources = np.zeros((len(space), self.reactions + self.reactions % 2), np.int32)
        self.sources[:, : self.reactions] = LANES * np.maximum(self.origins, 0)
        self.weights, self.exits = aligned(self.sources.shape[1], LANES), aligned(len(space), LANES, fill=np.empty)
        self.factors: np.ndarray | None = None

    def load(self, rates: Rates, focus: float) -> float:
        if rates.factors is not self.factors:
            self.factors, self.entering = rates.factors, aligned(*self.sources.shape, rates.factors.shape[2])
            _gather_factors(rates.factors, self.origins, self.entering)
        fastest = _exit_rates(*rates, self.exits)
        self.weights[: self.reactions] = rates.weights[:, 0] * (2 / focus / fastest)
        self.matrix = self.sources, self.entering, self.weights, self.exits, 2 / focus / fastest, 2 / focus
        return fastest

    def begin(self, block: np.ndarray | None, coefficients: np.ndarray) -> None:
        start = self.recurrence.open(len(coefficients), chained=block is None)
        if block is not None:
            start[0, : block.size] = block.ravel()
            start[0, block.size :] = 0
        self.recurrence.begin(coefficients)

    def extend(self, coefficients: np.ndarray) -> tuple[float, float]:
        """The norm is the lanes' mean."""
        return self.recurrence.extend(None, self.matrix, coefficients)[0] / LANES, 0.0

    def results(self) -> np.ndarray:
        return self.recurrence.sums[:, 0, : self.exits.size].reshape(-1, len(self.exits), 1, LANES).copy()


@kernel
def _gather_factors(factors: np.ndarray, origins: np.ndarray, entering: np.ndarray) -> None:
    for state in range(len(origins)):
        for reaction in range(origins.shape[1]):
            origin = origins[state, reaction]
            if origin >= 0 and factors.shape[2] == 1:
                entering[state, reaction, 0] = factors[origin, reaction, 0]
            elif origin >= 0:
                factor = load(factors, (origin * origins.shape[1] + reaction) * LANES, _VECTOR)
                store(entering, (state * entering.shape[1] + reaction) * LANES, factor)


@kernel
def _exit_rates(weights: np.ndarray, factors: np.ndarray, exits: np.ndarray) -> float:
    """Fills `exits` (state, lane), and returns the fastest."""
    fastest = splat(1e-50, _VECTOR)
    for state in range(len(exits)):
        total, reaction = splat(0.0, _VECTOR), 0
        while reaction < len(weights):
            factor = load_shared(factors, state * len(weights) + reaction, 0, _VECTOR)
            total, reaction = fma(factor, load(weights, reaction * LANES, _VECTOR), total), opaque(reaction + 1)
        store(exits, state * LANES, total)
        fastest = larger(magnitude(total), fastest)
    return largest(fastest)
