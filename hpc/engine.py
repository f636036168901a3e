"""What an engine is: the linear algebra of one generator G on one state space.

G is the block generator of `Network`, acting on blocks (state, column, lane). Time stepping, error
control and the state space are not an engine's concern. All calls are collective.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from hpc.rates import Rates
from hpc.space import StateSpace

# The most blocks that one line of a recipe combines, and the moment of a line that solves nothing.
MOST_TERMS, UNSOLVED = 7, -1
# A search for eigenvalues by products alone keeps this many vectors, and ends at this share of the fastest rate.
KRYLOV_VECTORS, KRYLOV_RESIDUAL = 16, 1e-9


class Recipe(NamedTuple):
    """An implicit method as data. With G the generator at the moment m, the line (into, m, n, slots...) means

        block[into] = (I − scale·G)⁻¹ Σ_(k < n) shares[line, k]·block[slots[k]].

    Slots beyond those that the stages keep are scratch. A result is useless once a lane of column 0 in the slot
    `watched` has a 1-norm over `most`. The stages may then leave zeros in other lanes.
    """

    lines: np.ndarray
    shares: np.ndarray
    watched: int = 0
    most: float = np.inf

    @classmethod
    def of(cls, lines: Sequence[tuple[int, int, Sequence[int], Iterable[float]]]) -> Self:
        """From rows (into, moment, slots, shares)."""
        recipe = cls(np.zeros((len(lines), 3 + MOST_TERMS), np.int64), np.zeros((len(lines), MOST_TERMS)))
        for line, (into, moment, slots, shares) in enumerate(lines):
            recipe.lines[line, : 3 + len(slots)] = into, moment, len(slots), *slots
            recipe.shares[line, : len(slots)] = list(shares)
        return recipe


class Stages(Protocol):
    """Runs recipes. `blocks` (slot, state, column, lane) are kept from one run to the next."""

    blocks: np.ndarray

    def run(self, recipe: Recipe, slots: np.ndarray, rates: Sequence[Rates], scale: float) -> None:
        """The recipe's slot i stands for `slots[i]`, and its moment m for `rates[m]`.

        The very same `rates` as in the last run, with no other use of the engine since, may keep their factors.
        """


_EULER = Recipe.of([(1, 0, [0], [1])])


def implicit_euler(stages: Stages, rates: Rates, scale: float) -> Callable[[np.ndarray], np.ndarray]:
    """The map from a block to (I − scale·G)⁻¹·block, which is valid until the next. `stages` keep two blocks."""
    moments = [rates]

    def step(block: np.ndarray) -> np.ndarray:
        stages.blocks[0] = block
        stages.run(_EULER, np.arange(2), moments, scale)
        return stages.blocks[1]

    return step


class ColumnStages(ABC):
    """Stages of one lane, for a library that solves with I − scale·A on columns."""

    def __init__(self, kept: int, scratch: int, states: int, columns: int) -> None:
        self.every = np.zeros((kept + scratch, states, columns))
        self.blocks = self.every[:kept, :, :, None]
        self.factorised: tuple[Sequence[Rates], int, float] = (), UNSOLVED, 0.0

    @abstractmethod
    def factorise(self, rates: Rates, scale: float) -> None:
        """Prepare to solve with I − scale·G."""

    @abstractmethod
    def solve_columns(self, sides: np.ndarray) -> np.ndarray:
        """(I − scale·A)⁻¹·sides, both (state, column)."""

    @abstractmethod
    def feed(self, probability: np.ndarray) -> np.ndarray:
        """scale·(∂A/∂θ_j)·probability, (state, j)."""

    def run(self, recipe: Recipe, slots: np.ndarray, rates: Sequence[Rates], scale: float) -> None:
        for (into, moment, terms, *sources), shares in zip(recipe.lines, recipe.shares, strict=True):
            block = np.tensordot(shares[:terms], self.every[slots[sources[:terms]]], 1)
            if moment != UNSOLVED:
                if self.factorised[0] is not rates or self.factorised[1:] != (moment, scale):
                    self.factorise(rates[moment], scale)
                    self.factorised = rates, moment, scale
                block[:, :1] = self.solve_columns(block[:, :1])
                if block.shape[1] > 1:
                    block[:, 1:] = self.solve_columns(block[:, 1:] + self.feed(block[:, 0]))
            self.every[slots[into]] = block


class Series(Protocol):
    """Sums of Chebyshev polynomials Σ c_k T_k((I + G/λ)/f)·y, for one lane or, without sensitivities, a vector."""

    def load(self, rates: Rates, focus: float) -> float:
        """Take G from `rates`, and f from `focus`; returns λ, the fastest exit rate."""

    def begin(self, block: np.ndarray | None, coefficients: np.ndarray) -> None:
        """Start one sum at c·block for each c of `coefficients`. None stands for the first of the present sums."""

    def extend(self, coefficients: np.ndarray) -> tuple[float, float]:
        """Add terms with `coefficients` (sum, term); returns the 1-norms of p and of s in the last T_k·y.

        Terms come in pairs, and in sixes if there are more than two sums.
        """

    def results(self) -> np.ndarray:
        """The sums so far, (sum, state, column, lane)."""


class Engine(Protocol):
    space: StateSpace

    def __init__(self, space: StateSpace, lanes: int) -> None: ...

    def apply(self, rates: Rates, block: np.ndarray) -> np.ndarray:
        """G·block. Afterwards series must be loaded anew."""

    def stages(self, kept: int, scratch: int = 0, rounding: float = 0) -> Stages:
        """A run may misplace `rounding` of the probability, but must keep exact account of what is lost."""

    def series(self) -> Series: ...

    def eigenvalues(self, rates: Rates, shift: float | None, count: int) -> np.ndarray:
        """Up to `count` eigenvalues of A, for one lane: those nearest `shift`, or the rightmost by products alone.

        Otherwise like `apply`.
        """

    def close(self) -> None:
        """Free what garbage collection cannot."""
