"""Banded LU of I − scale·A, and its solves, on a vector of lanes.

The matrix is column diagonally dominant, so it needs no pivoting. Each pivot is the sum of what its column drains
(Grassmann, Taksar and Heyman 1985), so nothing is ever subtracted, and stiff rates cost no digits. One
factorisation serves the probability and every sensitivity.

`lower` holds −L by rows; `upper` holds the inverse pivot, then −U over the pivot. Nearest entries come first.
All arrays have `band` rows of zeros before and after the states, so that no loop tests for the edges.
"""

from typing import Any

import numpy as np

from hpc.embedded.mixing import mix
from hpc.jit import inlined, kernel
from hpc.simd import LANES, Width, at, fma, load, load_shared, local, opaque, splat, store
from hpc.space import OUTSIDE, SILENT

# The states that are factorised, and then solved forwards while their factors are at hand.
_STRETCH = 32
# This many entries of a row stay in registers.
_HELD = 4


@kernel
def list_exits(targets: np.ndarray, band: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each state's layers begin, the layers, and the rows (state, reaction) that leave the space.

    A layer has a reaction, or −1, for each place in the state's column. Those that leave take the diagonal's.
    """
    states, reactions = targets.shape
    starts, layers = np.zeros(states + 1, np.int32), np.empty((states * reactions, 2 * band + 1), np.int16)
    leaks, leaking, end = np.empty((states * reactions + 1, 2), np.int32), 0, 0
    for state in range(states):
        for reaction in range(reactions):
            target = targets[state, reaction]
            if target == SILENT:
                continue
            layer, place = starts[state], band + (target - state if target >= 0 else 0)
            while layer < end and layers[layer, place] >= 0:
                layer += 1
            for empty in range(2 * band + 1 if layer == end else 0):
                layers[layer, empty] = -1
            layers[layer, place], end = reaction, max(end, layer + 1)
            leaks[leaking, 0], leaks[leaking, 1] = state, reaction
            leaking += target == OUTSIDE
        starts[state + 1] = end
    return starts, layers, leaks[:leaking]


@kernel
def list_feeds(
    targets: np.ndarray, origins: np.ndarray, term_reactions: np.ndarray, sourced: np.ndarray, band: int
) -> np.ndarray:
    """How p feeds the sensitivities, as rows (place in a slot, term, origin) in that order, and an end mark.

    Where a term only takes from a state, the origin is −1.
    """
    columns, pairs, count = sourced.shape[1], np.empty((sourced.size, 2), np.int64), 0
    for column in range(columns):
        for term in range(len(sourced)):
            pairs[count, 0], pairs[count, 1] = column, term
            count += sourced[term, column]
    feeds, feed = np.empty((len(targets) * count + 1, 3), np.int64), 0
    for state in range(len(targets)):
        for pair in range(count):
            column, term = pairs[pair, 0], pairs[pair, 1]
            origin = origins[state, term_reactions[term]]
            feeds[feed, 0], feeds[feed, 1], feeds[feed, 2] = ((state + band) * columns + column) * LANES, term, origin
            feed += (origin >= 0) | (targets[state, term_reactions[term]] != SILENT)
    feeds[feed, 0] = -1
    return feeds


@inlined
def solve(task: Any, feeds: Any, band: int, lanes: Width) -> None:
    """Solve for the probability first, since it `feeds` the rest, and apart in `p`, where it stays in cache."""
    memory, mixture, into, rates, exits, (lower, upper, drained, p), fresh = task
    size, end, zero = len(lanes), len(lower) - band, splat(0.0, lanes)
    span = size if feeds is None else memory.shape[2] * size
    recent = zero, zero, zero, zero
    for start in range(band, end, _STRETCH):
        for row in range(start, min(start + _STRETCH, end) if fresh else start):
            _eliminate(rates, exits, lower, upper, drained, row, band, lanes)
        for row in range(start, min(start + _STRETCH, end)):
            recent = _recur(p, row, -1, mix(memory, row * span, mixture, lanes), recent, lower, row * band, band, lanes)
    recent = zero, zero, zero, zero
    for row in range(end - 1, band - 1, -1):
        total = load(p, row * size, lanes) * load(upper, row * (band + 1) * size, lanes)
        recent = _recur(p, row, 1, total, recent, upper, row * (band + 1) + 1, band, lanes)
        if feeds is None:
            store(memory, into + row * size, recent[0])
    if feeds is not None:
        _solve_sensitivities(memory, mixture, into, rates, feeds, lower, upper, p, band, lanes)


@inlined
def _eliminate(
    rates: Any, exits: Any, lower: np.ndarray, upper: np.ndarray, drained: np.ndarray, own: int, band: int, lanes: Width
) -> None:
    """Assemble and factorise the column of the row `own`. `drained` is the share of a pivot that no later row takes."""
    (weights, factors, first), (starts, layers), state = rates, exits, own - band
    size, stride, column = len(lanes), weights.shape[1] * weights.shape[2], local(lanes)
    # `column` holds minus the matrix's, from `band` rows above the diagonal to as many below, but on it the sum.
    for place in range(2 * band + 1):
        store(column, place * size, splat(1.0 if place == band else 0.0, lanes))
    layer = at(starts, state)
    while layer < at(starts, state + 1):
        for place in range(2 * band + 1):
            term = at(layers, layer * (2 * band + 1) + place)
            if term >= 0:
                factor = load_shared(factors, state * factors.shape[1] + term, first, lanes)
                weight = load(weights, term * stride + first, lanes)
                store(column, place * size, fma(factor, weight, load(column, place * size, lanes)))
        layer = opaque(layer + 1)

    for above in range(band):
        value, row = load(column, above * size, lanes), state + above
        pivot = row * (band + 1) * size
        store(upper, pivot + (band - above) * size, value * load(upper, pivot, lanes))
        for below in range(1, band + 1):
            if above + below == band:
                share = load(drained, row * size, lanes)
            else:
                share = load(lower, ((row + below) * band + below - 1) * size, lanes)
            store(column, (above + below) * size, fma(value, share, load(column, (above + below) * size, lanes)))
    near, far = load(column, band * size, lanes), load(column, 2 * band * size, lanes)
    for below in range(band - 1, 0, -1):
        if below % 2:
            near = near + load(column, (band + below) * size, lanes)
        else:
            far = far + load(column, (band + below) * size, lanes)
    inverse = splat(1.0, lanes) / (near + far)
    store(upper, own * (band + 1) * size, inverse)
    store(drained, own * size, load(column, band * size, lanes) * inverse)
    for below in range(1, band + 1):
        store(lower, ((own + below) * band + below - 1) * size, load(column, (band + below) * size, lanes) * inverse)


@inlined
def _recur(
    p: np.ndarray, state: int, step: int, total: Any, recent: Any, factor: np.ndarray, row: int, band: int, lanes: Width
) -> Any:
    """One row of a triangular solve for `p`, whose `recent` values come nearest first and are returned anew."""
    size = len(lanes)
    for far in range(band, _HELD, -1):
        total = fma(load(factor, (row + far - 1) * size, lanes), load(p, (state + far * step) * size, lanes), total)
    if band > 3:
        total = fma(load(factor, (row + 3) * size, lanes), recent[3], total)
    if band > 2:
        total = fma(load(factor, (row + 2) * size, lanes), recent[2], total)
    if band > 1:
        total = fma(load(factor, (row + 1) * size, lanes), recent[1], total)
    total = fma(load(factor, row * size, lanes), recent[0], total)
    store(p, state * size, total)
    return total, recent[0], recent[1], recent[2]


@inlined
def _solve_sensitivities(
    memory: np.ndarray,
    mixture: Any,
    into: int,
    rates: Any,
    feeds: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    p: np.ndarray,
    band: int,
    lanes: Width,
) -> None:
    (weights, factors, _), size = rates, len(lanes)
    states, span, terms = len(lower) - 2 * band, weights.shape[1] * size, factors.shape[1]
    feed, due = 0, at(feeds, 0)
    for state in range(states):
        start, own = (state + band) * span, load(p, (state + band) * size, lanes)
        store(memory, into + start, own)
        row, place = _row(lower, (state + band) * band * size, band, lanes), start + size
        while place < start + span:
            total = mix(memory, place, mixture, lanes)
            while due == place:
                term, origin = at(feeds, feed + 1), at(feeds, feed + 2)
                outflow = load_shared(factors, state * terms + term, 0, lanes) * own
                if origin >= 0:
                    factor = load_shared(factors, origin * terms + term, 0, lanes)
                    outflow = outflow - factor * load(p, (origin + band) * size, lanes)
                total = total - outflow * load(weights, term * span + place - start, lanes)
                feed, due = feed + 3, at(feeds, feed + 3)
            _sweep(memory, into + place, -span, total, row, band, lanes)
            place = opaque(place + size)
    for state in range(states + band - 1, band - 1, -1):
        inverse, place = load(upper, state * (band + 1) * size, lanes), into + state * span + size
        row = _row(upper, (state * (band + 1) + 1) * size, band, lanes)
        while place < into + (state + 1) * span:
            _sweep(memory, place, span, load(memory, place, lanes) * inverse, row, band, lanes)
            place = opaque(place + size)


@inlined
def _row(factor: np.ndarray, start: int, band: int, lanes: Width) -> Any:
    """A row of a factor, with its nearest entries at hand."""
    size = len(lanes)
    first, second = load(factor, start, lanes), load(factor, start + min(1, band - 1) * size, lanes)
    third = load(factor, start + min(2, band - 1) * size, lanes)
    return factor, start, first, second, third, load(factor, start + min(3, band - 1) * size, lanes)


@inlined
def _sweep(blocks: np.ndarray, place: int, step: int, total: Any, row: Any, band: int, lanes: Width) -> None:
    """One `row` of a triangular solve, for the sensitivity at `place`. That of the nearest state is `step` away."""
    factor, start, first, second, third, fourth = row
    for far in range(band, _HELD, -1):
        share = load(factor, start + (far - 1) * len(lanes), lanes)
        total = fma(share, load(blocks, place + far * step, lanes), total)
    if band > 3:
        total = fma(fourth, load(blocks, place + 4 * step, lanes), total)
    if band > 2:
        total = fma(third, load(blocks, place + 3 * step, lanes), total)
    if band > 1:
        total = fma(second, load(blocks, place + 2 * step, lanes), total)
    # The nearest state comes last, since it has only just been computed.
    store(blocks, place, fma(first, load(blocks, place + step, lanes), total))
