"""Decides which states a solve keeps.

The *core* is the fewest states that hold all but a sliver of the importance (see `hpc.norms`), as in
Kyriakopoulos and Wolf (2014), who keep a state by s²/p. Around it lies a margin for the distribution
to move into. Each state's *layer* is its distance in reactions from the core that the space was built
around, so the layers of the present core say how far, and where, the distribution has moved since.
The next margin is deep only there.
"""

import math

import numpy as np

from hpc.errors import TooLargeError
from hpc.group import Group
from hpc.space.states import StateSpace, sorted_set

FIRST_STATES = 200
LEAST_DEPTH = 2
# How far a margin may multiply the space, and the states whose step costs as much as any rebuild.
import os
SWELLING = float(os.environ.get("SWELL", 1.5))
REBUILD_STATES = float(os.environ.get("REB", 3000))
_OUTWARDS = np.array([[-1], [1]])
# The core is cut at a power of two of the importance, between these.
_LOWEST, _HIGHEST = -80, 1


def find_core(importance: np.ndarray, sliver: float, group: Group) -> np.ndarray:
    """Whether each state is needed, if states worth `sliver` in all may go. Collective."""
    exponents = np.frexp(np.clip(importance, 2.0 ** (_LOWEST - 1), 2.0 ** (_HIGHEST - 1)))[1] - _LOWEST
    shares = group.sum(np.bincount(exponents, importance, _HIGHEST - _LOWEST + 1))
    return exponents >= max(np.searchsorted(np.cumsum(shares), sliver), 1)


class Projection:
    """The current state space of a solve, with what is needed to choose the next. Calls are collective."""

    def __init__(self, start: StateSpace, most_states: int, limit_name: str) -> None:
        """`start` holds only the starting state. `limit_name` says what sets `most_states`."""
        self.most_states, self.limit_name = most_states, limit_name
        self.strides = np.abs(start.network.changes).max(axis=0)
        self.space, everything = start, np.ones(len(start), bool)
        box = np.array([np.zeros_like(start.lattice.masks), start.lattice.masks])
        keys = start.surroundings(everything, np.full(len(start), FIRST_STATES), box, FIRST_STATES)
        self._move_to(keys, everything)

    def outgrows(self, core: np.ndarray, gain: float) -> bool:
        """Whether `core` leaves the least margin if it moves `gain` times as far again."""
        return bool(self.space.group.max(self.layers[core].max(initial=0)) * (1 + gain) > LEAST_DEPTH + 1)

    def shrunk(self, core: np.ndarray) -> float:
        """The size of `core` against that of the last one."""
        return float(self.space.group.sum(np.count_nonzero(core))) / self.core_size

    def affordable_gain(self, core: np.ndarray) -> float:
        """The gain at which the margin would cost more than a shorter step and another rebuild."""
        extent = self.space.extent(core)
        stretch = (self._travel(extent).sum(axis=0) / (extent[1] - extent[0] + 1)).sum()
        return math.log(SWELLING + REBUILD_STATES / self.space.total) / max(float(stretch), 1e-9)

    def follow(self, core: np.ndarray, gain: float, room: float) -> None:
        """Rebuild around `core`, so that it can move `gain` times as far again, and `room` of its width."""
        self._move_to(self._surround(core, gain, room, LEAST_DEPTH), core)

    def widen(self, core: np.ndarray, reached: np.ndarray, gain: float, room: float, failures: int) -> None:
        """Add a margin around the states `reached` by a step that lost too much, and drop nothing."""
        keys = self._surround(reached, gain, room, LEAST_DEPTH << failures)
        self._move_to(sorted_set(np.concatenate([keys, self.space.keys])), core)

    def _travel(self, extent: np.ndarray) -> np.ndarray:
        return np.maximum((extent - self.extent) * _OUTWARDS, 0)

    def _surround(self, core: np.ndarray, gain: float, room: float, least: int) -> np.ndarray:
        extent = self.space.extent(core)
        spare = least + (room * (extent[1] - extent[0])).astype(np.int64)
        depths = spare.max() + np.ceil(gain * self.layers).astype(np.int64)
        # Depth alone would also spread along species that stand still, whose far states are the fastest.
        box = extent + _OUTWARDS * (spare * self.strides + np.ceil(gain * self._travel(extent)).astype(np.int64))
        box = np.minimum(np.maximum(box, 0), self.space.lattice.masks)
        return self.space.surroundings(core, depths, box, self.most_states)

    def _move_to(self, keys: np.ndarray, core: np.ndarray) -> None:
        old, group = self.space, self.space.group
        self.extent, self.core_size = old.extent(core), group.sum(np.count_nonzero(core))
        if group.sum(len(keys)) > self.most_states and group.size == 1:
            raise self._too_large()
        self.space = space = old.with_keys(keys)
        if space.total > self.most_states:
            raise self._too_large()
        space.lattice.check(space.network, space.extent(np.ones(len(space), bool))[1])
        self.layers = space.distances(space.adopt(old, core.astype(float)) > 0)

    def _too_large(self) -> TooLargeError:
        species = np.argmax(self.extent[1] - self.extent[0])
        return TooLargeError(
            f"the state space passes {self.most_states:,} states, the limit set by {self.limit_name}, "
            f"as {self.space.network.species[species]} spreads beyond {self.extent[1, species]:,} molecules"
        )
