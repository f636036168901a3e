"""Implicit stages by banded LU, with one parameter set in each lane of a vector.

I − scale·A is column diagonally dominant, so it needs no pivoting, and one factorisation serves the
probability and every sensitivity. Blocks and factors have `band` rows of zeros before and after the
states, so that no loop tests for the edges.
"""

import numpy as np

from hpc.embedded.flows import Flows
from hpc.jit import inlined, kernel
from hpc.network import Network
from hpc.rates import Rates
from hpc.simd import Width, aligned, at, fma, load, load_shared, splat, store, width

import os
LANES = int(os.environ.get('LANES',8))
WIDEST_BAND = 24
MOST_MIXED = 7


class BandedStages:
    def __init__(self, flows: Flows, network: Network, slots: int, lanes: int) -> None:
        self.flows, self.lanes = flows[:3], width(lanes)
        states, band = len(flows.starts) // 2, max(flows.band, 1)
        self.padded = aligned(slots, states + 2 * band, network.columns, lanes, fill=np.empty)
        self.blocks = self.padded[:, band:-band]
        self.lower = aligned(states + band, band, lanes, fill=np.empty)
        self.upper = aligned(states + band, band + 1, lanes, fill=np.empty)
        self.padded[:, :band] = self.padded[:, -band:] = self.upper[:band] = 0
        self.feeds = _list_feeds(*self.flows, network.sourced)

    def factorise(self, rates: Rates, scale: float) -> None:
        self.weights, self.factors = rates.weights * scale, rates.factors
        _factorise(*self.flows, self.weights, self.factors, self.lower, self.upper, self.lanes)

    def combine(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        _combine(self.padded, slot, slots, coefficients, self.lanes)

    def solve(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        self.combine(slot, slots, coefficients)
        _solve(self.padded[slot], self.lower, self.upper, *self.feeds, self.weights, self.factors, self.lanes)


@kernel
def _list_feeds(
    starts: np.ndarray, sources: np.ndarray, terms: np.ndarray, sourced: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flows by which p feeds a sensitivity: where each state's begin, and rows (source, term, column)."""
    states, columns = len(starts) // 2, sourced.shape[1]
    per_term = np.zeros(len(sourced), np.int64)
    fed = np.empty(sourced.shape, np.int32)
    for term in range(len(sourced)):
        for column in range(columns):
            fed[term, per_term[term]] = column
            per_term[term] += sourced[term, column]
    total = 0
    for term in terms:
        total += per_term[term]
    feed_starts, feeds = np.zeros(states + 1, np.int64), np.empty((total, 3), np.int32)
    feed = 0
    for state in range(states):
        for entry in range(starts[2 * state], starts[2 * state + 2]):
            term = terms[entry]
            for i in range(per_term[term]):
                feeds[feed, 0], feeds[feed, 1], feeds[feed, 2] = sources[entry], term, fed[term, i]
                feed += 1
        feed_starts[state + 1] = feed
    return feed_starts, feeds


@kernel
def _factorise(
    starts: np.ndarray,
    sources: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    lanes: Width,
) -> None:
    """`lower` gets −L; `upper` gets the inverse pivot, then −U divided by the pivot."""
    band = lower.shape[1]
    arrays = starts, sources, terms, weights, factors, lower, upper, np.zeros((2 * band + 1, len(lanes)))
    # A constant band unrolls the loops over it.
    if band == 1:
        _eliminate(arrays, 1, lanes)
    elif band == 2:
        _eliminate(arrays, 2, lanes)
    elif band == 3:
        _eliminate(arrays, 3, lanes)
    elif band == 4:
        _eliminate(arrays, 4, lanes)
    else:
        _eliminate(arrays, band, lanes)


@inlined
def _eliminate(arrays: tuple[np.ndarray, ...], band: int, lanes: Width) -> None:
    """Doolittle's scheme, row by row, assembling each row as it is needed."""
    starts, sources, terms, weights, factors, lower, upper, row = arrays
    size, zero = len(lanes), splat(0.0, lanes)
    stride = weights.shape[1] * size
    # `row` holds minus the matrix's row, from `band` columns left of the diagonal to as many right of it.
    for state in range(len(starts) // 2):
        diagonal = splat(-1.0, lanes)
        for entry in range(at(starts, 2 * state), at(starts, 2 * state + 1)):
            term = at(terms, entry)
            factor = load_shared(factors, state * factors.shape[1] + term, lanes)
            diagonal = diagonal - factor * load(weights, term * stride, lanes)
        store(row, band * size, diagonal)
        for entry in range(at(starts, 2 * state + 1), at(starts, 2 * state + 2)):
            source, term = at(sources, entry), at(terms, entry)
            factor = load_shared(factors, source * factors.shape[1] + term, lanes)
            place = (band + source - state) * size
            store(row, place, fma(factor, load(weights, term * stride, lanes), load(row, place, lanes)))

        above, own = state * (band + 1) * size, (state + band) * (band + 1) * size
        for left in range(band):
            value, pivot_row = load(row, left * size, lanes), above + left * (band + 1) * size
            store(lower, ((state + band) * band + left) * size, value * load(upper, pivot_row, lanes))
            for right in range(1, band + 1):
                place, pivoted = (left + right) * size, load(upper, pivot_row + right * size, lanes)
                store(row, place, fma(value, pivoted, load(row, place, lanes)))
        inverse = splat(-1.0, lanes) / load(row, band * size, lanes)
        store(upper, own, inverse)
        for right in range(1, band + 1):
            store(upper, own + right * size, load(row, (band + right) * size, lanes) * inverse)
        for column in range(2 * band + 1):
            store(row, column * size, zero)


@inlined
def _mix(blocks: np.ndarray, start: int, end: int, slot: int, slots: np.ndarray, shares: np.ndarray, lanes: Width) -> None:
    """blocks[slot] = Σ shares[i]·blocks[slots[i]], from the flat place `start` to `end` within a block."""
    span = blocks.shape[1] * blocks.shape[2] * len(lanes)
    for place in range(start, end, len(lanes)):
        total = splat(at(shares, 0), lanes) * load(blocks, at(slots, 0) * span + place, lanes)
        for i in range(1, MOST_MIXED):
            if i < len(shares):
                total = fma(splat(at(shares, i), lanes), load(blocks, at(slots, i) * span + place, lanes), total)
        store(blocks, slot * span + place, total)


@kernel
def _combine(blocks: np.ndarray, slot: int, slots: np.ndarray, coefficients: np.ndarray, lanes: Width) -> None:
    _mix(blocks, 0, blocks[0].size, slot, slots, coefficients, lanes)


@kernel
def _solve(
    block: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    feed_starts: np.ndarray,
    feeds: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    lanes: Width,
) -> None:
    arrays, band = (block, lower, upper, feed_starts, feeds, weights, factors), lower.shape[1]
    if band == 1:
        _substitute(arrays, 1, lanes)
    elif band == 2:
        _substitute(arrays, 2, lanes)
    elif band == 3:
        _substitute(arrays, 3, lanes)
    elif band == 4:
        _substitute(arrays, 4, lanes)
    else:
        _substitute(arrays, band, lanes)


@inlined
def _substitute(arrays: tuple[np.ndarray, ...], band: int, lanes: Width) -> None:
    """Solve in place: for the probability first, since it feeds the sensitivities."""
    block, lower, upper, feed_starts, feeds, weights, factors = arrays
    size, states = len(lanes), len(feed_starts) - 1
    stride = block.shape[1] * size
    for state in range(states):
        _forward(block, lower, state, 0, stride, band, lanes)
    for state in range(states - 1, -1, -1):
        _backward(block, upper, state, 0, stride, band, lanes)
    if stride == size:
        return
    for state in range(states):
        for feed in range(at(feed_starts, state), at(feed_starts, state + 1)):
            source, term, column = at(feeds, 3 * feed), at(feeds, 3 * feed + 1), at(feeds, 3 * feed + 2) * size
            flux = load_shared(factors, source * factors.shape[1] + term, lanes)
            flux = flux * load(block, (source + band) * stride, lanes) * load(weights, term * stride + column, lanes)
            place = (state + band) * stride + column
            store(block, place, fma(flux, splat(-1.0 if source == state else 1.0, lanes), load(block, place, lanes)))
        for column in range(1, block.shape[1]):
            _forward(block, lower, state, column * size, stride, band, lanes)
    for state in range(states - 1, -1, -1):
        for column in range(block.shape[1] - 1, 0, -1):
            _backward(block, upper, state, column * size, stride, band, lanes)


@inlined
def _forward(block: np.ndarray, lower: np.ndarray, state: int, column: int, stride: int, band: int, lanes: Width) -> None:
    total = load(block, (state + band) * stride + column, lanes)
    for left in range(band):
        earlier = load(block, (state + left) * stride + column, lanes)
        total = fma(load(lower, ((state + band) * band + left) * len(lanes), lanes), earlier, total)
    store(block, (state + band) * stride + column, total)


@inlined
def _backward(block: np.ndarray, upper: np.ndarray, state: int, column: int, stride: int, band: int, lanes: Width) -> None:
    place, own = (state + band) * stride + column, (state + band) * (band + 1) * len(lanes)
    total = load(block, place, lanes) * load(upper, own, lanes)
    # The nearest state comes last, since it has only just been computed.
    for far in range(band):
        later = load(block, place + (band - far) * stride, lanes)
        total = fma(load(upper, own + (band - far) * len(lanes), lanes), later, total)
    store(block, place, total)
