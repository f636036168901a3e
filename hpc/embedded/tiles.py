"""Lays the states out so that a reaction moves whole vectors of them.

States that one reaction chains together form a row, which fills consecutive slots, in tiles of LANES. Any other
reaction maps a row onto a row, so what flows into a tile by it comes from consecutive slots too.
"""

from typing import NamedTuple, Self

import numpy as np

from hpc.jit import kernel
from hpc.simd import LANES
from hpc.space import StateSpace
from hpc.space.search import find_origins, link


class Tiles(NamedTuple):
    """The first and the last tile are empty, so that no vector is read out of bounds.

    Attributes:
        slots, states: Each state's slot, and each slot's state or −1.
        starts: The inflows of tile i by laws are the entries from `starts[2i]`, those by derivatives from the next.
        sources, terms: The slot that flows into an entry's first lane, and the term.
        origins: The state that flows into each (entry, lane), or −1.
        reach: The most tiles that a flow spans.
    """

    slots: np.ndarray
    states: np.ndarray
    starts: np.ndarray
    sources: np.ndarray
    terms: np.ndarray
    origins: np.ndarray
    reach: int

    @classmethod
    def of(cls, space: StateSpace) -> Self:
        network, lattice = space.network, space.lattice
        origins, links, _ = find_origins(space.targets, 0, 0)
        chosen = links.argmax()
        jump = lattice.jumps[chosen : chosen + 1] if links[chosen] else np.ones(1, np.int64)
        following = link(space.keys, jump, np.ones((len(space), 1), bool), 0)[:, 0]
        # Rows are sorted by where they would meet a count of zero, which keeps neighbours close.
        change, heads = network.changes[chosen], _heads(following)
        species = np.where(change, lattice.shifts, -1).argmax()
        bases = space.keys[heads] - space.counts[heads, species] // (change[species] or 1) * jump
        slots, states = _fill_rows(heads[np.argsort(bases, kind="stable")], following)
        return cls(slots, states, *_list_inflows(slots, states, origins, network.term_reactions))


@kernel
def _heads(following: np.ndarray) -> np.ndarray:
    """The states that follow none."""
    follows, heads, count = np.zeros(len(following), np.bool_), np.empty(len(following) + 1, np.int64), 0
    for state in range(len(following)):
        if following[state] >= 0:
            follows[following[state]] = True
    for state in range(len(following)):
        heads[count] = state
        count += not follows[state]
    return heads[:count]


@kernel
def _fill_rows(heads: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slots, slot = np.empty(len(following), np.int32), LANES
    for state in heads:
        while state >= 0:
            slots[state], state, slot = slot, following[state], slot + 1
        slot += -slot % LANES
    states = np.full(slot + LANES, -1, np.int32)
    for state in range(len(slots)):
        states[slots[state]] = state
    return slots, states


@kernel
def _list_inflows(
    slots: np.ndarray, states: np.ndarray, origins: np.ndarray, term_reactions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    tiles, reactions = len(states) // LANES, origins.shape[1]
    starts, room = np.zeros(2 * tiles + 1, np.int32), (tiles + LANES) * len(term_reactions)
    while True:
        sources, terms = np.empty(room, np.int32), np.empty(room, np.int32)
        taken, entry, reach = np.full((room, LANES), -1, np.int32), 0, 0
        for tile in range(tiles):
            if entry + LANES * len(term_reactions) > room:
                break
            for term in range(len(term_reactions)):
                opening = entry
                for lane in range(LANES):
                    state = states[tile * LANES + lane]
                    origin = origins[state, term_reactions[term]] if state >= 0 else -1
                    if origin < 0:
                        continue
                    # A gap in the row of origins calls for another entry.
                    if entry == opening or sources[entry - 1] != slots[origin] - lane:
                        sources[entry], terms[entry] = slots[origin] - lane, term
                        reach = max(reach, abs(sources[entry] - tile * LANES))
                        entry += 1
                    taken[entry - 1, lane] = origin
                if term < reactions:
                    starts[2 * tile + 1] = entry
            starts[2 * tile + 2] = entry
        else:
            return starts, sources[:entry], terms[:entry], taken[:entry], reach // LANES + 1
        room *= 2
