"""One step of the Chebyshev recurrence, new = 2X·current − old, for the vectors from `first` up to `last`.

A vector holds a tile of states, or one state in several parameter sets.
"""

from typing import Any

import numpy as np

from hpc.jit import inlined
from hpc.simd import LANES, at, fma, load, local, opaque, splat, store, width

_VECTOR = width(LANES)


@inlined
def multiply_lanes(task: Any) -> None:
    """A constant spares the inner loop the test of whether the lanes share their factors."""
    if task[0][1].shape[2] == 1:
        _multiply_states(task, True)
    else:
        _multiply_states(task, False)


@inlined
def _multiply_states(task: Any, shared: bool) -> None:
    """2X is shift·I + scale·A. Reactions come in pairs, and their `weights` are already times `scale`."""
    (sources, entering, weights, exits, scale, shift), new, current, old, first, last = task
    for state in range(first, last):
        own = fma(splat(-scale, _VECTOR), load(exits, state * LANES, _VECTOR), splat(shift, _VECTOR))
        total, pair = own * load(current, state * LANES, _VECTOR) - load(old, state * LANES, _VECTOR), 0
        while pair < sources.shape[1]:
            for i in range(2):
                reaction, entry = pair + i, state * sources.shape[1] + pair + i
                factor = splat(at(entering, entry), _VECTOR) if shared else load(entering, entry * LANES, _VECTOR)
                rate = factor * load(weights, reaction * LANES, _VECTOR)
                total = fma(rate, load(current, at(sources, entry), _VECTOR), total)
            pair = opaque(pair + 2)
        store(new, state * LANES, total)


@inlined
def multiply_tiles(task: Any) -> None:
    """A constant count of columns unrolls the loops over them."""
    columns = len(task[1])
    if columns == 1:
        _multiply_columns(task, 1)
    elif columns == 2:
        _multiply_columns(task, 2)
    elif columns == 3:
        _multiply_columns(task, 3)
    elif columns == 4:
        _multiply_columns(task, 4)
    else:
        _multiply_columns(task, 5)


@inlined
def _multiply_columns(task: Any, columns: int) -> None:
    (starts, sources, terms, values, diagonal, ratios), new, current, old, first, last = task
    size, sums = old.shape[1], local(_VECTOR)
    for tile in range(first, last):
        slot = tile * LANES
        own, p = load(diagonal, slot * columns, _VECTOR), load(current, slot, _VECTOR)
        store(sums, 0, own * p - load(old, slot, _VECTOR))
        for i in range(1, columns):
            fed = p * load(diagonal, slot * columns + i * LANES, _VECTOR) - load(old, i * size + slot, _VECTOR)
            store(sums, i * LANES, fma(own, load(current, i * size + slot, _VECTOR), fed))
        entry, laws, end = np.int64(at(starts, 2 * tile)), at(starts, 2 * tile + 1), at(starts, 2 * tile + 2)
        while entry < laws:
            source, value = at(sources, entry), load(values, entry * LANES, _VECTOR)
            flux, row = value * load(current, source, _VECTOR), at(terms, entry) * columns
            store(sums, 0, load(sums, 0, _VECTOR) + flux)
            for i in range(1, columns):
                moved = fma(value, load(current, i * size + source, _VECTOR), load(sums, i * LANES, _VECTOR))
                store(sums, i * LANES, fma(flux, splat(at(ratios, row + i), _VECTOR), moved))
            entry = opaque(entry + 1)
        while columns > 1 and entry < end:
            flux = load(values, entry * LANES, _VECTOR) * load(current, at(sources, entry), _VECTOR)
            for i in range(1, columns):
                ratio = splat(at(ratios, at(terms, entry) * columns + i), _VECTOR)
                store(sums, i * LANES, fma(flux, ratio, load(sums, i * LANES, _VECTOR)))
            entry = opaque(entry + 1)
        for i in range(columns):
            store(new, i * size + slot, load(sums, i * LANES, _VECTOR))
