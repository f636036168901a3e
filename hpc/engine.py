"""What an engine is: the linear algebra of one generator G on one state space.

G is the block generator of `Network`, acting on blocks (state, column, lane). Time stepping, error
control and the state space are not an engine's concern. All calls are collective.
"""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from hpc.rates import Rates
from hpc.space import StateSpace


class Stages(Protocol):
    """Storage for the stages of an implicit method: `blocks` is (slot, state, column, lane)."""

    blocks: np.ndarray

    def factorise(self, rates: Rates, scale: float) -> None:
        """Prepare to solve with I − scale·G."""

    def combine(self, into: np.ndarray, slots: np.ndarray, coefficients: np.ndarray) -> None:
        """blocks[into[k]] = Σ coefficients[k, i]·blocks[slots[i]]."""

    def solve(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        """blocks[slot] = (I − scale·G)⁻¹ Σ coefficients[i]·blocks[slots[i]]."""


class ColumnStages(ABC):
    """Stages of one lane, for a library that solves with I − scale·A on columns."""

    def __init__(self, slots: int, states: int, columns: int) -> None:
        self.blocks = np.zeros((slots, states, columns, 1))

    @abstractmethod
    def solve_columns(self, sides: np.ndarray) -> np.ndarray:
        """(I − scale·A)⁻¹·sides, both (state, column)."""

    @abstractmethod
    def feed(self, probability: np.ndarray) -> np.ndarray:
        """scale·(∂A/∂θ_j)·probability, (state, j)."""

    def combine(self, into: np.ndarray, slots: np.ndarray, coefficients: np.ndarray) -> None:
        self.blocks[into] = np.tensordot(coefficients, self.blocks[slots[: coefficients.shape[1]]], 1)

    def solve(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        self.combine(np.array([slot]), slots, coefficients[None])
        block = self.blocks[slot, :, :, 0]
        block[:, :1] = self.solve_columns(block[:, :1])
        if block.shape[1] > 1:
            block[:, 1:] = self.solve_columns(block[:, 1:] + self.feed(block[:, 0]))


class Series(Protocol):
    """Sums of Chebyshev polynomials Σ c_k T_k(I + G/λ)·y, for one lane."""

    def load(self, rates: Rates) -> float:
        """Take G from `rates`; returns λ, the fastest exit rate."""

    def begin(self, block: np.ndarray, coefficients: np.ndarray) -> None:
        """Start one sum at c·block for each c of `coefficients`."""

    def extend(self, coefficients: np.ndarray) -> float:
        """Add six terms, with `coefficients` (sum, term); returns the 1-norm of column 0 of the last T_k·y."""

    def results(self) -> np.ndarray:
        """The sums so far, (sum, state, column, 1)."""


class Engine(Protocol):
    space: StateSpace

    def __init__(self, space: StateSpace, lanes: int) -> None: ...

    def apply(self, rates: Rates, block: np.ndarray) -> np.ndarray:
        """G·block. Afterwards stages must be factorised, and series loaded, anew."""

    def stages(self, slots: int) -> Stages: ...

    def series(self) -> Series: ...

    def eigenvalues(self, rates: Rates, shift: float, count: int) -> np.ndarray:
        """Up to `count` eigenvalues of A nearest `shift`, for one lane. Otherwise like `apply`."""

    def close(self) -> None:
        """Free what garbage collection cannot."""
