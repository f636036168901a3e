"""The solution at one time, and its sums over the states that look alike to an observer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpc.errors import TooLargeError
from hpc.group import Group
from hpc.jit import kernel
from hpc.space import StateSpace
from hpc.space.states import sorted_set

_DENSE = 8


class Marginal(NamedTuple):
    """Distinct `outcomes` (outcome, quantity) in ascending order, and their `block` (outcome, column, lane)."""

    outcomes: np.ndarray
    block: np.ndarray

    def collected(self, group: Group) -> "Marginal":
        """All ranks' outcomes on the first rank, and none on the others. Collective."""
        nothing = Marginal(self.outcomes[:0], self.block[:0])
        parts = group.exchange([self] + [nothing] * (group.size - 1))
        return Marginal(*map(np.concatenate, zip(*parts, strict=True)))

    def summed_to(self, quantity: int, every: np.ndarray, group: Group) -> "Marginal":
        """All ranks' law of one quantity alone, at `every` count from its least to its greatest. Collective."""
        sums = np.zeros((len(every), *self.block.shape[1:]))
        return Marginal(every[:, None], group.sum(_lump(self.block, self.outcomes[:, quantity] - every[0], sums)))


@dataclass(frozen=True)
class Snapshot:
    """Valid until the solve moves on.

    Attributes:
        block: This rank's probabilities and sensitivities, (state, column, lane).
        lost: What has left the state space, (column, lane).
        step_error: The largest local error of any step so far, as `hpc.norms` measures it, (lane,).
        trace: The trace of the information that seeing every species would give, (lane,).
        most_states, most_local_states: The largest space so far, and the largest share of one rank.
    """

    space: StateSpace
    block: np.ndarray
    lost: np.ndarray
    step_error: np.ndarray
    trace: np.ndarray
    most_states: int
    most_local_states: int
    slope: Callable[[], np.ndarray]

    def rate_of_change(self) -> "Snapshot":
        """This snapshot with the block's exact time derivative, from the left, in its place. Collective."""
        return replace(self, block=self.slope())

    def marginal(self, observed: np.ndarray) -> Marginal:
        """This rank's share of the law of `observed @ counts`, `observed` being (quantity, species). Collective."""
        space = self.space
        if (lumping := space.lumpings.get(observed.tobytes())) is None:
            lumping = space.lumpings[observed.tobytes()] = _Lumping(space, observed)
        return Marginal(lumping.outcomes, lumping(self.block))


class _Lumping:
    """Sums blocks by outcome: on this rank, and then on the rank that owns the outcome. Collective."""

    def __init__(self, space: StateSpace, observed: np.ndarray) -> None:
        self.group = group = space.group
        shape, keys = _outcome_keys(space, observed)
        keys, self.index = _distinct(keys, math.prod(shape))
        self.local = len(keys)
        if group.size > 1:
            self.cuts = np.searchsorted(keys, group.dividers(keys))
            parts = group.exchange(np.split(keys, self.cuts))
            keys = sorted_set(np.concatenate(parts))
            self.owned = [np.searchsorted(keys, part) for part in parts]
        self.outcomes = np.column_stack(np.unravel_index(keys, shape))

    def __call__(self, block: np.ndarray) -> np.ndarray:
        block = _lump(block, self.index, np.zeros((self.local, *block.shape[1:])))
        if self.group.size == 1:
            return block
        parts = self.group.exchange(np.split(block, self.cuts))
        sums = np.zeros((len(self.outcomes), *block.shape[1:]))
        for part, index in zip(parts, self.owned, strict=True):
            _lump(part, index, sums)
        return sums


def _distinct(keys: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted set of `keys`, which lie under `bound`, and where each stands in it. A dense set needs no sorting."""
    if bound > _DENSE * len(keys):
        return np.unique(keys, return_inverse=True)
    places = np.zeros(bound, np.int32)
    places[keys] = 1
    distinct = places.nonzero()[0]
    places[distinct] = np.arange(len(distinct))
    return distinct, places[keys].astype(np.int64)


def _outcome_keys(space: StateSpace, observed: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The shape of a grid that holds the outcomes, and the flat place in it of each state's."""
    readings = observed @ space.counts.T[: observed.shape[1]]
    shape = (space.group.max(readings.max(axis=1, initial=0)) + 1).tolist()
    if math.prod(shape) >= 2**63:
        raise TooLargeError(f"an assay has too many outcomes: {' × '.join(map(str, shape))}")
    return shape, np.ravel_multi_index(readings, shape)


@kernel
def _lump(block: np.ndarray, index: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Add each row of `block` to the row of `sums` that `index` names."""
    size = block.shape[1] * block.shape[2]
    rows, totals = block.reshape(len(block), size), sums.reshape(len(sums), size)
    for state in range(len(rows)):
        outcome = index[state]
        for i in range(size):
            totals[outcome, i] += rows[state, i]
    return sums
