"""Kernels that walk the graph of states."""

import numpy as np

from hpc.jit import inlined, kernel
from hpc.simd import at
from hpc.space.lattice import unpack
from hpc.tape import ON_STATE, evaluate

OUTSIDE = -1
SILENT = -2
_EMPTY = -1


@kernel
def firing(
    counts: np.ndarray, used: np.ndarray, changes: np.ndarray, support: tuple, parameters: np.ndarray
) -> np.ndarray:
    """Whether each reaction can change each state in any lane, (state, reaction)."""
    values = evaluate(*support, parameters, np.zeros(1), counts, np.int64(ON_STATE))
    fires = np.zeros((len(counts), len(used)), np.bool_)
    lanes, flat = len(parameters), fires.reshape(-1)
    for place in range(len(flat)):
        for lane in range(lanes):
            flat[place] |= at(values, place * lanes + lane) != 0
    for reaction in range(len(used)):
        moves = False
        for species in range(used.shape[1]):
            moves |= changes[reaction, species] != 0
            needed = used[reaction, species]
            for state in range(len(counts) if needed else 0):
                fires[state, reaction] &= at(counts, state * used.shape[1] + species) >= needed
        for state in range(0 if moves else len(counts)):
            fires[state, reaction] = False
    return fires


@kernel
def link(keys: np.ndarray, jumps: np.ndarray, fires: np.ndarray, offset: int) -> np.ndarray:
    """Where each reaction leads, (state, reaction): `offset` + an index into `keys`, OUTSIDE or SILENT."""
    targets = np.empty(fires.shape, np.int32)
    cursors = np.zeros(len(jumps), np.int64)
    last = len(keys) - 1
    for state in range(len(keys)):
        for reaction in range(len(jumps)):
            if fires[state, reaction]:
                wanted, cursor = keys[state] + jumps[reaction], cursors[reaction]
                while cursor < last and keys[cursor] < wanted:
                    cursor += 1
                cursors[reaction] = cursor
                targets[state, reaction] = offset + cursor if keys[cursor] == wanted else OUTSIDE
            else:
                targets[state, reaction] = SILENT
    return targets


@kernel
def find_origins(targets: np.ndarray, offset: int, first: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The local state, counted from `first`, whence each (state, reaction) is reached, or −1.

    Also how many states each reaction reaches, and the furthest that any leads.
    """
    origins, links, band = np.full(targets.shape, -1, np.int32), np.zeros(targets.shape[1], np.int64), 0
    for state in range(len(targets)):
        for reaction in range(targets.shape[1]):
            target = targets[state, reaction] - offset
            if 0 <= target < len(targets):
                origins[target, reaction] = first + state
                links[reaction] += 1
                band = max(band, abs(target - state))
    return origins, links, band


@kernel
def carry(old_keys: np.ndarray, old_rows: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
    """Copy the rows of `old_keys` to where those keys stand in `keys`. Both are sorted."""
    cursor = 0
    for old in range(len(old_keys)):
        while cursor < len(keys) and keys[cursor] < old_keys[old]:
            cursor += 1
        if cursor < len(keys) and keys[cursor] == old_keys[old]:
            for i in range(rows.shape[1]):
                rows[cursor, i] = old_rows[old, i]


@kernel
def spread_layers(targets: np.ndarray, offset: int, layers: np.ndarray, seeds: np.ndarray) -> None:
    """Lower each local state's layer to one more than that of any state that leads to it."""
    size = len(layers)
    queue, queued = np.empty(size + 1, np.int64), np.zeros(size, np.bool_)
    head = tail = 0
    for state in seeds:
        queue[tail], queued[state] = state, True
        tail += 1
    while head != tail:
        state = queue[head]
        head = 0 if head == size else head + 1
        queued[state] = False
        for reaction in range(targets.shape[1]):
            target = targets[state, reaction] - offset
            if 0 <= target < size and layers[target] > layers[state] + 1:
                layers[target] = layers[state] + 1
                if not queued[target]:
                    queue[tail], queued[target] = target, True
                    tail = 0 if tail == size else tail + 1


@kernel
def rim(targets: np.ndarray, offset: int, core: np.ndarray) -> np.ndarray:
    """Whether each state is in `core` and leads to one that is not, or to another rank's."""
    on_rim = np.zeros(len(core), np.bool_)
    for state in range(len(core)):
        for reaction in range(targets.shape[1] if core[state] else 0):
            target = targets[state, reaction] - offset
            if targets[state, reaction] != SILENT and not (0 <= target < len(core) and core[target]):
                on_rim[state] = True
    return on_rim


@inlined
def _slot(table: np.ndarray, key: int) -> int:
    """Where `key` is, or would go, in an open-addressed set whose size is a power of two."""
    mask = len(table) - 1
    slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 32) & mask
    while table[slot] != key and table[slot] != _EMPTY:
        slot = (slot + 1) & mask
    return slot


@inlined
def _obeys(
    counts: np.ndarray, state: int, changes: np.ndarray, reaction: int, normals: np.ndarray, limits: np.ndarray
) -> bool:
    for face in range(len(limits)):
        height = 0.0
        for species in range(counts.shape[1]):
            height += normals[face, species] * (counts[state, species] + changes[reaction, species])
        if height > limits[face]:
            return False
    return True


@kernel
def dilate(
    core: np.ndarray,
    seeds: np.ndarray,
    depths: np.ndarray,
    lattice: tuple[np.ndarray, np.ndarray, np.ndarray],
    normals: np.ndarray,
    limits: np.ndarray,
    used: np.ndarray,
    changes: np.ndarray,
    support: tuple,
    parameters: np.ndarray,
    most: int,
) -> np.ndarray:
    """The keys of `core`, then of the states within `depths[i]` reactions of `seeds[i]`.

    Seeds come deepest first. New states obey `normals @ counts <= limits`.
    The search ends early once it has found more than `most`.
    """
    shifts, masks, jumps = lattice
    found, size = core, len(core)
    table = np.empty(0, np.int64)
    fresh, seed = size, 0
    for depth in range(depths[0] if len(depths) else 0, 0, -1):
        first_seed = seed
        while seed < len(seeds) and depths[seed] == depth:
            seed += 1
        front = np.empty(size - fresh + seed - first_seed, np.int64)
        for i in range(len(front)):
            front[i] = found[fresh + i] if fresh + i < size else seeds[first_seed + fresh + i - size]
        fresh = size

        needed = size + len(front) * len(jumps)
        if needed > len(table) // 2:
            capacity = 1024
            while capacity < 3 * needed:
                capacity *= 2
            table, old = np.full(capacity, _EMPTY), found
            found = np.empty(capacity // 2, np.int64)
            for i in range(size):
                table[_slot(table, old[i])] = found[i] = old[i]

        counts = unpack(front, shifts, masks)
        fires = firing(counts, used, changes, support, parameters)
        for state in range(len(front)):
            for reaction in range(len(jumps)):
                if not fires[state, reaction]:
                    continue
                key = front[state] + jumps[reaction]
                slot = _slot(table, key)
                if table[slot] == _EMPTY and _obeys(counts, state, changes, reaction, normals, limits):
                    table[slot] = found[size] = key
                    size += 1
        if size > most or (size == fresh and seed == len(seeds)):
            break
    return found[:size]


@kernel
def extent(counts: np.ndarray) -> np.ndarray:
    """Minus the lowest, and the highest, count of each species, (2, species)."""
    bounds = np.empty((2, counts.shape[1]), np.int64)
    for species in range(counts.shape[1]):
        lowest, highest = 2**40, -(2**40)
        for state in range(len(counts)):
            lowest, highest = min(lowest, counts[state, species]), max(highest, counts[state, species])
        bounds[0, species], bounds[1, species] = -lowest, highest
    return bounds
