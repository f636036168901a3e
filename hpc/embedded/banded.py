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
from hpc.simd import Width, aligned_zeros, at, fma, load, load_shared, splat, store, width

LANES = 8
WIDEST_BAND = 24


class BandedStages:
    def __init__(self, flows: Flows, network: Network, slots: int, lanes: int) -> None:
        self.flows, self.lanes = flows[:3], width(lanes)
        states, band = len(flows.starts) // 2, max(flows.band, 1)
        self.padded = aligned_zeros(slots, states + 2 * band, network.columns, lanes)
        self.blocks = self.padded[:, band:-band]
        self.lower = aligned_zeros(states + band, band, lanes)
        self.upper = aligned_zeros(states + band, band + 1, lanes)
        self.feeds = _list_feeds(*self.flows, network.sourced)

    def factorise(self, rates: Rates, scale: float) -> None:
        self.weights, self.factors = rates.weights * scale, rates.factors
        _factorise(*self.flows, self.weights, self.factors, self.lower, self.upper, self.lanes)

    def combine(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        _combine(self.padded, slot, slots, coefficients, self.lanes)

    def solve(self, slot: int, slots: np.ndarray, coefficients: np.ndarray) -> None:
        _solve(
            self.padded,
            slot,
            slots,
            coefficients,
            self.lower,
            self.upper,
            *self.feeds,
            self.weights,
            self.factors,
            self.lanes,
        )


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
    """Row by row. `lower` gets −L; `upper` gets the inverse pivot, then −U divided by the pivot."""
    size, band = len(lanes), lower.shape[1]
    stride, one = weights.shape[1] * size, splat(1.0, lanes)
    # Minus the matrix's row, from `band` columns left of the diagonal to as many right of it.
    row = np.zeros((2 * band + 1, size))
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
        for left in range(band):
            value, pivot_row = load(row, left * size, lanes), (state + left) * (band + 1) * size
            store(row, left * size, splat(0.0, lanes))
            store(lower, ((state + band) * band + left) * size, value * load(upper, pivot_row, lanes))
            for right in range(1, band + 1):
                place = (left + right) * size
                store(row, place, fma(value, load(upper, pivot_row + right * size, lanes), load(row, place, lanes)))
        own = (state + band) * (band + 1) * size
        inverse = one / (splat(0.0, lanes) - load(row, band * size, lanes))
        store(upper, own, inverse)
        for right in range(1, band + 1):
            store(upper, own + right * size, load(row, (band + right) * size, lanes) * inverse)
            store(row, (band + right) * size, splat(0.0, lanes))


@inlined
def _mix(blocks: np.ndarray, place: int, slots: np.ndarray, coefficients: np.ndarray, lanes: Width):  # type: ignore[no-untyped-def]  # noqa: ANN202
    """Σ coefficients[i]·blocks[slots[i]] at the flat `place` within a block."""
    span = blocks.shape[1] * blocks.shape[2] * len(lanes)
    total = splat(0.0, lanes)
    for i in range(len(coefficients)):
        total = fma(splat(at(coefficients, i), lanes), load(blocks, at(slots, i) * span + place, lanes), total)
    return total


@kernel
def _combine(blocks: np.ndarray, slot: int, slots: np.ndarray, coefficients: np.ndarray, lanes: Width) -> None:
    span = blocks.shape[1] * blocks.shape[2] * len(lanes)
    for place in range(0, span, len(lanes)):
        store(blocks, slot * span + place, _mix(blocks, place, slots, coefficients, lanes))


@kernel
def _solve(
    blocks: np.ndarray,
    slot: int,
    slots: np.ndarray,
    coefficients: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    feed_starts: np.ndarray,
    feeds: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    lanes: Width,
) -> None:
    size, band, states = len(lanes), lower.shape[1], len(feed_starts) - 1
    stride = blocks.shape[2] * size
    base = slot * blocks.shape[1] * stride
    fed = np.zeros(stride)
    # The probability goes first, since it feeds the sensitivities.
    for first, last in ((0, size), (size, stride)):
        if first == last:
            break
        for state in range(states):
            row = (state + band) * stride
            for feed in range(at(feed_starts, state), at(feed_starts, state + 1) if first else 0):
                source, term, column = at(feeds, 3 * feed), at(feeds, 3 * feed + 1), at(feeds, 3 * feed + 2) * size
                flux = load_shared(factors, source * factors.shape[1] + term, lanes)
                flux = flux * load(blocks, base + (source + band) * stride, lanes)
                flux = flux * splat(-1.0 if source == state else 1.0, lanes)
                store(fed, column, fma(flux, load(weights, term * stride + column, lanes), load(fed, column, lanes)))
            for column in range(first, last, size):
                total = _mix(blocks, row + column, slots, coefficients, lanes) + load(fed, column, lanes)
                store(fed, column, splat(0.0, lanes))
                for left in range(band):
                    earlier = load(blocks, base + (state + left) * stride + column, lanes)
                    total = fma(load(lower, ((state + band) * band + left) * size, lanes), earlier, total)
                store(blocks, base + row + column, total)
        for state in range(states - 1, -1, -1):
            row, own = base + (state + band) * stride, (state + band) * (band + 1) * size
            for column in range(first, last, size):
                total = load(blocks, row + column, lanes) * load(upper, own, lanes)
                for right in range(band, 0, -1):
                    later = load(blocks, row + right * stride + column, lanes)
                    total = fma(load(upper, own + right * size, lanes), later, total)
                store(blocks, row + column, total)
