"""Decides which states a solve keeps.

The *core* is the fewest states that hold all but a sliver of the importance (see `hpc.norms`), as in
"Optimal Observation Time Points in Stochastic Chemical Kinetics". Around it lies a margin for the
distribution to move into. Each state's *layer* is its distance in reactions from the core that the space
was built around, so the layers of the present core say how far, and where, the distribution has moved
since. The next margin is deep only there.
"""

import math
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from hpc.errors import MemoryLimitError, TooLargeError
from hpc.group import Group
from hpc.space.lattice import unpack
from hpc.space.search import extent
from hpc.space.states import Fence, StateSpace, sorted_set

FIRST_STATES = 200
LEAST_DEPTH = 2
# How far a margin may multiply the space, and the states whose step costs as much as any rebuild.
SWELLING = 1.5
REBUILD_STATES = 3000
MOST_FENCED = 4
# The core is cut at a power of two of the importance, between these.
_LOWEST, _HIGHEST = -80, 1


def find_core(importance: np.ndarray, sliver: float, group: Group) -> np.ndarray:
    """Whether each state is needed, if states worth `sliver` in all, but never most, may go. Collective."""
    exponents = np.frexp(np.minimum(importance, 2.0 ** (_HIGHEST - 1)) + 2.0 ** (_LOWEST - 1))[1] - _LOWEST
    shares = group.sum(np.bincount(exponents, importance, _HIGHEST - _LOWEST + 1))
    totals = np.cumsum(shares)
    return exponents >= max(np.searchsorted(totals, min(sliver, totals[-1] / 2)), 1)


class Limit(NamedTuple):
    """The most states that a solve may hold, and the bytes of `memory` that set that number, if they do."""

    states: int
    memory: float | None = None

    def passed(self, how: str) -> TooLargeError:
        source = "max_states" if self.memory is None else f"{self.memory / 2**30:.2g} GiB of memory"
        kind = TooLargeError if self.memory is None else MemoryLimitError
        return kind(f"the state space passes {self.states:,} states, the limit set by {source}, as {how}")


class Core:
    """The states of `space` that matter, as the mask `chosen`. Construction is collective."""

    def __init__(self, space: StateSpace, chosen: np.ndarray) -> None:
        self.space, self.chosen = space, chosen
        self.size = int(space.group.sum(np.count_nonzero(chosen)))

    @cached_property
    def rim(self) -> np.ndarray:
        return self.space.rim(self.chosen)

    @cached_property
    def outline(self) -> np.ndarray:
        """The counts of the rim, which bounds the core wherever there is room to move."""
        return self.space.counts[self.rim].astype(float)


class Projection:
    """The current state space of a solve, with what is needed to choose the next. Calls are collective."""

    def __init__(self, start: StateSpace, limit: Limit) -> None:
        """`start` holds only states that cells are in."""
        self.limit, self.space, self.depth = limit, start, LEAST_DEPTH
        self._move_to(start.first_states(FIRST_STATES), Core(start, np.ones(len(start), bool)))

    def outgrows(self, core: Core, gain: float) -> bool:
        """Whether `core` leaves the margin if it moves `gain` times as far again."""
        moved = self.space.group.max(self.layers[core.rim].max(initial=0))
        return bool(moved * (1 + gain) > self.depth + 1)

    def affordable_gain(self, core: Core) -> float:
        """The gain at which the margin would cost more than a shorter step and another rebuild."""
        swelling = math.log(max(core.size / self.core_size, 1.001))
        return math.log(SWELLING + REBUILD_STATES / self.space.total) / swelling

    def follow(self, core: Core, gain: float, room: float) -> None:
        """Rebuild around `core`, so that it can move `gain` times as far again, and `room` of its width."""
        self._move_to(self._surround(core, gain, room, LEAST_DEPTH), core)

    def widen(self, core: Core, reached: Core, gain: float, room: float, failures: int) -> None:
        """Add a margin around the states `reached` by a step that lost too much.

        Only a first failure drops states: those that a travelling distribution has left behind.
        """
        keys = self._surround(reached, gain, room, LEAST_DEPTH << failures)
        idle = not failures and self.space.total > 1.5 * core.size
        kept = self.space.keys[core.chosen] if idle else self.space.keys
        self._move_to(sorted_set(np.concatenate([keys, kept])), core)

    def _surround(self, core: Core, gain: float, room: float, least: int) -> np.ndarray:
        space = self.space
        spare = least + int(room * self.widths.max())
        depths = spare + np.ceil(gain * self.layers[core.rim]).astype(np.int64)
        self.depth = space.group.max(depths.max(initial=0))
        # Depth alone would also spread sideways, so each face of a polytope advances at its own speed.
        fence = None
        if len(normals := _normals(self.widths)):
            heights = space.heights(core.outline, normals)
            # A core without a rim has no height.
            before = space.heights(self.outline, normals)
            travel = np.subtract(heights, before, out=np.zeros(len(normals)), where=before > -np.inf).clip(0)
            strides = np.abs(normals @ space.network.changes.T).max(axis=1)
            fence = Fence(normals, heights + gain * travel + (spare + 1e-9) * strides)
        return space.surroundings(core.chosen, core.rim, depths, self.limit.states, fence)

    def _move_to(self, keys: np.ndarray, core: Core) -> None:
        old, group = self.space, self.space.group
        self.outline, self.core_size = core.outline, core.size
        if group.size == 1 and len(keys) > self.limit.states:
            raise self._too_large(unpack(keys[:: len(keys) // 10_000 + 1], *old.lattice[:2]))
        self.space = space = old.with_keys(keys)
        if space.total > self.limit.states:
            raise self._too_large(space.counts)
        lowest, self.highest = group.max(extent(space.counts))
        space.lattice.check(space.network, self.highest)
        self.widths = self.highest + lowest
        self.layers = space.distances(space.adopt(old, core.chosen.astype(float)) > 0)

    def _too_large(self, counts: np.ndarray) -> TooLargeError:
        lowest, highest = self.space.group.max(extent(counts))
        species = np.argmax(highest + lowest)
        return self.limit.passed(f"{self.space.network.species[species]} spreads to {highest[species]:,} molecules")


def _normals(widths: np.ndarray) -> np.ndarray:
    """Axes and diagonals (face, species) of the widest species, in units of their widths; none for one species."""
    widest = np.argsort(-widths, kind="stable")[:MOST_FENCED]
    widest = widest[widths[widest] > 1]
    if len(widest) < 2:
        return np.zeros((0, len(widths)))
    normals = np.zeros((len(signs := _signs(len(widest))), len(widths)))
    normals[:, widest] = signs / widths[widest]
    return normals


@cache
def _signs(dimensions: int) -> np.ndarray:
    return np.array([signs for signs in product((1, 0, -1), repeat=dimensions) if any(signs)])
