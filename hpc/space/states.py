"""A set of reachable states, sorted by key and split over a group's ranks."""

import math
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from hpc.group import Group
from hpc.network import Network
from hpc.simd import aligned
from hpc.space import search
from hpc.space.lattice import Lattice, unpack
from hpc.space.search import OUTSIDE, SILENT

__all__ = ["OUTSIDE", "SILENT", "Fence", "StateSpace"]

UNREACHED = 2**30


class Fence(NamedTuple):
    """The states with `normals @ counts <= limits`."""

    normals: np.ndarray
    limits: np.ndarray


class StateSpace:
    """This rank's share of the states. Construction and all methods are collective.

    Attributes:
        keys, counts: The local states, (state,) and (state, species).
        starts: The global index of each rank's first state, and then the number of all states.
        targets: The global index of the state that each reaction leads to, or OUTSIDE, or SILENT where
            the reaction cannot fire; (state, reaction).
        lumpings: A cache of the maps from these states to outcomes.
    """

    def __init__(
        self, network: Network, lattice: Lattice, parameters: np.ndarray, group: Group, keys: np.ndarray
    ) -> None:
        """`keys` are sorted and distinct on each rank; other ranks may hold them too."""
        self.network, self.lattice, self.parameters, self.group = network, lattice, parameters, group
        self.dividers = group.dividers(keys)
        self.keys = keys if group.size == 1 else sorted_set(group.route(self.dividers, keys)[0])
        self.starts = np.array([0, *accumulate(group.gather(len(self.keys)))])
        self.offset, self.total = int(self.starts[group.rank]), int(self.starts[-1])
        self.counts = unpack(self.keys, lattice.shifts, lattice.masks)
        fires = search.firing(self.counts, network.used, network.changes, network.support[:], parameters)
        self.targets = search.link(self.keys, lattice.jumps, fires, self.offset)
        self.lumpings: dict[bytes, Any] = {}
        if group.size > 1:
            self._link_across_ranks()

    @classmethod
    def at_start(cls, network: Network, lattice: Lattice, parameters: np.ndarray, group: Group) -> Self:
        lattice.check(network, network.start)
        return cls(network, lattice, network.support.distinct(parameters), group, lattice.pack(network.start[None]))

    @classmethod
    def of(cls, network: Network, lattice: Lattice, parameters: np.ndarray, group: Group, counts: np.ndarray) -> Self:
        """The space of all ranks' `counts` (row, species), which may repeat."""
        lattice.check(network, group.max(counts.max(axis=0, initial=0)))
        return cls(network, lattice, network.support.distinct(parameters), group, sorted_set(lattice.pack(counts)))

    def __len__(self) -> int:
        return len(self.keys)

    def _link_across_ranks(self) -> None:
        states, reactions = np.nonzero(self.targets == OUTSIDE)
        wanted = self.keys[states] + self.lattice.jumps[reactions]
        order = np.argsort(wanted)
        questions = self.group.exchange(np.split(wanted[order], np.searchsorted(wanted[order], self.dividers)))
        answers = self.group.exchange([self._locate(keys) for keys in questions])
        self.targets[states[order], reactions[order]] = np.concatenate(answers)

    def _locate(self, keys: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[places] == keys, self.offset + places, OUTSIDE)

    def heights(self, counts: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The most that any rank's `counts` (state, species) reach along each of `normals`."""
        return self.group.max((normals @ counts.T).max(axis=1, initial=-np.inf))

    def rim(self, core: np.ndarray) -> np.ndarray:
        """The indices of the states in `core` that lead out of it, or to another rank."""
        return np.flatnonzero(search.rim(self.targets, self.offset, core))

    def surroundings(
        self, core: np.ndarray, seeds: np.ndarray, depths: np.ndarray, most: int, fence: Fence | None = None
    ) -> np.ndarray:
        """The sorted keys of `core`, and of what lies within `depths[i]` reactions of the state `seeds[i]`.

        The search stops at the `fence`, and soon after it has found `most` states.
        """
        network, order = self.network, np.argsort(-depths, kind="stable")
        normals, limits = np.eye(len(network.species)), self.lattice.masks.astype(float)
        if fence:
            normals, limits = np.concatenate([fence.normals, normals]), np.concatenate([fence.limits, limits])
        laws = network.used, network.changes, network.support[:], self.parameters
        seeds = self.keys[seeds[order]]
        return np.sort(
            search.dilate(self.keys[core], seeds, depths[order], self.lattice[:3], normals, limits, *laws, most)
        )

    def first_states(self, most: int) -> np.ndarray:
        """The sorted keys of about `most` states around these."""
        every = np.arange(len(self))
        return self.surroundings(every >= 0, every, np.full(len(self), most), most)

    def with_keys(self, keys: np.ndarray) -> "StateSpace":
        return StateSpace(self.network, self.lattice, self.parameters, self.group, keys)

    def adopt(self, old: "StateSpace", rows: np.ndarray) -> np.ndarray:
        """Move `rows` (state, ...) from the space `old` to this one. New states get zeros."""
        old_keys, rows = self.group.route(self.dividers, old.keys, rows)
        moved = aligned(len(self), *rows.shape[1:])
        row_size = math.prod(rows.shape[1:])
        search.carry(old_keys, rows.reshape(-1, row_size), self.keys, moved.reshape(-1, row_size))
        return moved

    def collect(self, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Add up all ranks' `rows` (row, ...) by their `counts`, which are all in this space."""
        order = np.argsort(keys := self.lattice.pack(counts), kind="stable")
        keys, rows = self.group.route(self.dividers, keys[order], rows[order])
        sums = np.zeros((len(self), *rows.shape[1:]))
        np.add.at(sums, np.searchsorted(self.keys, keys), rows)
        return sums

    def distances(self, core: np.ndarray) -> np.ndarray:
        """The fewest reactions that lead from `core` to each state; 0 where none do."""
        layers = np.where(core, 0, UNREACHED)
        seeds = np.flatnonzero(core)
        while True:
            search.spread_layers(self.targets, self.offset, layers, seeds)
            if self.group.size == 1 or not self.group.sum(len(seeds := self._pass_layers(layers))):
                return np.where(layers == UNREACHED, 0, layers)

    def _pass_layers(self, layers: np.ndarray) -> np.ndarray:
        """Lower `layers` along the reactions that cross ranks; returns the states that changed."""
        remote = (self.targets >= 0) & ((self.targets < self.offset) | (self.targets >= self.offset + len(self)))
        order = np.argsort(self.targets[remote])
        sent = layers[np.nonzero(remote)[0][order]] + 1
        targets, offers = self.group.route(self.starts[1:-1], self.targets[remote][order], sent)
        before = layers.copy()
        np.minimum.at(layers, targets - self.offset, offers)
        return np.flatnonzero(layers < before)


def sorted_set(keys: np.ndarray) -> np.ndarray:
    """The distinct `keys`, sorted. Several times faster than `np.unique`, which hashes first."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
