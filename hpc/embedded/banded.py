"""Implicit stages by banded LU, with one parameter set in each lane of a vector.

I − scale·A is column diagonally dominant, so it needs no pivoting, and one factorisation serves the
probability and every sensitivity. Blocks and factors have `band` rows of zeros before and after the
states, so that no loop tests for the edges.
"""

from typing import Any

import numpy as np

from hpc.embedded.flows import Flows
from hpc.jit import inlined, kernel
from hpc.network import Network
from hpc.rates import Rates
from hpc.simd import Width, aligned, at, fma, load, load_shared, splat, store, width

LANES = 8
WIDEST_BAND = 24
_STRETCH = 256
# This many entries of a factor's row stay in registers while its columns go by.
_HELD = 4


class BandedStages:
    def __init__(self, flows: Flows, network: Network, slots: int, lanes: int) -> None:
        self.flows, self.lanes = flows[:3], width(lanes)
        states, band = len(flows.starts) // 2, max(flows.band, 1)
        self.padded = aligned(slots, states + 2 * band, network.columns, lanes, fill=np.empty)
        self.blocks = self.padded[:, band:-band]
        self.lower = aligned(states, band, lanes, fill=np.empty)
        self.upper = aligned(states + band, band + 1, lanes, fill=np.empty)
        self.padded[:, :band] = self.padded[:, -band:] = self.upper[:band] = 0
        self.probability = aligned(states + 2 * band, 1, lanes)
        self.feeds = _list_feeds(*self.flows, network.sourced)

    def factorise(self, rates: Rates, scale: float) -> None:
        self.weights, self.factors = rates.weights * scale, rates.factors
        _factorise(*self.flows, self.weights, self.factors, self.lower, self.upper, self.lanes)

    def combine(self, into: np.ndarray, slots: np.ndarray, coefficients: np.ndarray) -> None:
        _combine(self.padded, into, slots, coefficients, self.lanes)

    def solve(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        arrays = (self.padded, slots, coefficients, self.lower, self.upper, *self.feeds, self.weights, self.factors)
        _solve(*arrays, self.padded[slot] if self.padded.shape[2] == 1 else self.probability, slot, self.lanes)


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
    """`lower` gets −L; `upper` gets the inverse pivot, then −U over the pivot. Nearest entries come first."""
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
            store(lower, (state * band + band - 1 - left) * size, value * load(upper, pivot_row, lanes))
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
def _term(blocks: np.ndarray, slots: np.ndarray, shares: np.ndarray, i: int) -> tuple[int, float]:
    i = min(i, len(shares) - 1)
    return at(slots, i) * blocks.shape[1] * blocks.shape[2] * blocks.shape[3], at(shares, i)


@inlined
def _mixture(blocks: np.ndarray, slots: np.ndarray, shares: np.ndarray) -> Any:
    """The flat offset and the share of up to seven blocks, as a tuple, which stays in registers."""
    of = blocks, slots, shares
    terms = (_term(*of, 0), _term(*of, 1), _term(*of, 2), _term(*of, 3), _term(*of, 4), _term(*of, 5), _term(*of, 6))
    return len(shares), terms


@inlined
def _mix(blocks: np.ndarray, place: int, mixture: Any, lanes: Width) -> Any:
    """The mixture at the flat `place` within a block."""
    count, terms = mixture
    total = splat(terms[0][1], lanes) * load(blocks, terms[0][0] + place, lanes)
    for i in range(1, len(terms)):
        if i >= count:
            break
        total = fma(splat(terms[i][1], lanes), load(blocks, terms[i][0] + place, lanes), total)
    return total


@kernel
def _combine(blocks: np.ndarray, into: np.ndarray, slots: np.ndarray, coefficients: np.ndarray, lanes: Width) -> None:
    span = blocks[0].size
    # A stretch at a time, so that each sum after the first finds its terms in cache.
    for start in range(0, span, _STRETCH):
        for i in range(len(into)):
            mixture, base = _mixture(blocks, slots, coefficients[i]), into[i] * span
            for place in range(start, min(start + _STRETCH, span), len(lanes)):
                store(blocks, base + place, _mix(blocks, place, mixture, lanes))


@kernel
def _solve(
    blocks: np.ndarray,
    slots: np.ndarray,
    coefficients: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    feed_starts: np.ndarray,
    feeds: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    probability: np.ndarray,
    slot: int,
    lanes: Width,
) -> None:
    arrays, band = (
        (blocks, slots, coefficients, lower, upper, feed_starts, feeds, weights, factors, probability),
        lower.shape[1],
    )
    if band == 1:
        _substitute(arrays, slot, 1, lanes)
    elif band == 2:
        _substitute(arrays, slot, 2, lanes)
    elif band == 3:
        _substitute(arrays, slot, 3, lanes)
    elif band == 4:
        _substitute(arrays, slot, 4, lanes)
    else:
        _substitute(arrays, slot, band, lanes)


@inlined
def _substitute(arrays: tuple[np.ndarray, ...], slot: int, band: int, lanes: Width) -> None:
    """Solve for the probability first, since it feeds the sensitivities, and apart, where it stays in cache."""
    blocks, slots, shares, lower, upper, feed_starts, feeds, weights, factors, p = arrays
    size, states = len(lanes), len(feed_starts) - 1
    stride = blocks.shape[2] * size
    base, mixture = slot * blocks.shape[1] * stride, _mixture(blocks, slots, shares)
    for state in range(states):
        row = (state + band) * size
        store(p, row, _mix(blocks, (state + band) * stride, mixture, lanes))
        _sweep(p, row, row + size, -size, lower, state * band * size, band, False, lanes)
    for state in range(states + band - 1, band - 1, -1):
        _sweep(p, state * size, (state + 1) * size, size, upper, (state * (band + 1) + 1) * size, band, True, lanes)
    if stride == size:
        return

    for state in range(states):
        row = (state + band) * stride
        store(blocks, base + row, load(p, (state + band) * size, lanes))
        for place in range(row + size, row + stride, size):
            store(blocks, base + place, _mix(blocks, place, mixture, lanes))
        row += base
        for feed in range(at(feed_starts, state), at(feed_starts, state + 1)):
            source, term, column = at(feeds, 3 * feed), at(feeds, 3 * feed + 1), at(feeds, 3 * feed + 2) * size
            flux = load_shared(factors, source * factors.shape[1] + term, lanes) * load(
                p, (source + band) * size, lanes
            )
            rate = load(weights, term * stride + column, lanes) * splat(-1.0 if source == state else 1.0, lanes)
            store(blocks, row + column, fma(flux, rate, load(blocks, row + column, lanes)))
        _sweep(blocks, row + size, row + stride, -stride, lower, state * band * size, band, False, lanes)
    for state in range(states + band - 1, band - 1, -1):
        row = base + state * stride
        _sweep(blocks, row + size, row + stride, stride, upper, (state * (band + 1) + 1) * size, band, True, lanes)


@inlined
def _sweep(
    blocks: np.ndarray,
    start: int,
    end: int,
    step: int,
    factor: np.ndarray,
    row: int,
    band: int,
    pivot: bool,
    lanes: Width,
) -> None:
    """One row of a triangular solve, for the columns from the flat place `start` to `end`."""
    size = len(lanes)
    scale = load(factor, row - size if pivot else row, lanes)
    first, second = load(factor, row, lanes), load(factor, row + min(1, band - 1) * size, lanes)
    third = load(factor, row + min(2, band - 1) * size, lanes)
    fourth = load(factor, row + min(3, band - 1) * size, lanes)
    for place in range(start, end, size):
        total = load(blocks, place, lanes) * scale if pivot else load(blocks, place, lanes)
        for far in range(band, _HELD, -1):
            total = fma(load(factor, row + (far - 1) * size, lanes), load(blocks, place + far * step, lanes), total)
        if band > 3:
            total = fma(fourth, load(blocks, place + 4 * step, lanes), total)
        if band > 2:
            total = fma(third, load(blocks, place + 3 * step, lanes), total)
        if band > 1:
            total = fma(second, load(blocks, place + 2 * step, lanes), total)
        # The nearest state comes last, since it has only just been computed.
        store(blocks, place, fma(first, load(blocks, place + step, lanes), total))
