"""The Chebyshev recurrence, on tiles of states. Its arrays are (column, slot)."""

from typing import Any

import numpy as np

from hpc.embedded.tiles import Tiles
from hpc.jit import inlined, kernel
from hpc.rates import Rates
from hpc.simd import LANES, aligned, at, fma, larger, largest, load, local, magnitude, opaque, splat, store, width
from hpc.space import StateSpace

# Terms are written round a ring, and added to the sums whenever that is full. The long one pays for several sums.
_SHORT_RING, _LONG_RING, _FEW_SUMS = 2, 6, 2
_TILE, _ONE = width(LANES), width(1)
# In tiles: the least by which one product trails the last.
_LEAST_LAG = 24
# The sensitivities whose sums stay in registers.
_PANEL = 4


class ChebyshevSeries:
    def __init__(self, space: StateSpace) -> None:
        self.tiles = tiles = Tiles.of(space)
        self.reactions, self.columns = len(space.network.reactions), space.network.columns
        count = len(tiles.states) // LANES
        # The factors at each entry's origins and at each tile's states.
        self.factors: np.ndarray | None = None
        self.entering = aligned(len(tiles.sources), LANES, fill=np.empty)
        self.leaving = aligned(count, len(space.network.term_reactions), LANES, fill=np.empty)
        # The entries of 2(I + G/λ) off the diagonal, and on it: for column 0, and what p takes from each other.
        self.values = aligned(len(tiles.sources), LANES, fill=np.empty)
        self.diagonal = aligned(count, self.columns, LANES, fill=np.empty)
        # An odd number of cache lines keeps the columns in different sets of the cache.
        self.vectors = aligned(0, self.columns, (count | 1) * LANES)

    def load(self, rates: Rates) -> float:
        tiles, weights = self.tiles, np.ascontiguousarray(rates.weights[:, :, 0])
        if rates.factors is not self.factors:
            self.factors = rates.factors
            _spread(rates.factors, tiles.states, tiles.terms, tiles.origins, self.entering, self.leaving)
        self.ratios = np.empty_like(weights)
        factors = tiles.terms, self.entering, self.leaving
        return _assemble(weights, self.reactions, *factors, self.values, self.diagonal, self.ratios)

    def begin(self, block: np.ndarray, coefficients: np.ndarray) -> None:
        self.ring = _SHORT_RING if len(coefficients) <= _FEW_SUMS else _LONG_RING
        self.opening, self.used = True, self.ring + len(coefficients)
        if len(self.vectors) < self.used:
            self.vectors = aligned(self.used, *self.vectors.shape[1:], fill=np.empty)
        _begin(block, self.tiles.slots, coefficients, self.vectors[self.ring - 2 :])

    def extend(self, coefficients: np.ndarray) -> float:
        matrix = *self.tiles[2:5], self.values, self.diagonal, self.ratios
        opening, self.opening, lag = self.opening, False, max(self.tiles.reach, _LEAST_LAG)
        return _extend(matrix, self.vectors, self.ring, np.ascontiguousarray(coefficients), opening, lag)

    def results(self) -> np.ndarray:
        blocks = np.empty((self.used - self.ring, len(self.tiles.slots), self.columns, 1))
        _gather(self.vectors[self.ring :], self.tiles.slots, blocks)
        return blocks


@kernel
def _spread(
    factors: np.ndarray,
    states: np.ndarray,
    terms: np.ndarray,
    origins: np.ndarray,
    entering: np.ndarray,
    leaving: np.ndarray,
) -> None:
    count = factors.shape[1]
    for entry in range(len(terms)):
        for lane in range(LANES):
            origin = origins[entry, lane]
            entering[entry, lane] = at(factors, origin * count + terms[entry]) if origin >= 0 else 0.0
    for tile in range(len(leaving)):
        for term in range(count):
            for lane in range(LANES):
                state = states[tile * LANES + lane]
                leaving[tile, term, lane] = at(factors, state * count + term) if state >= 0 else 0.0


@kernel
def _assemble(
    weights: np.ndarray,
    reactions: int,
    terms: np.ndarray,
    entering: np.ndarray,
    leaving: np.ndarray,
    values: np.ndarray,
    diagonal: np.ndarray,
    ratios: np.ndarray,
) -> float:
    """Returns λ. A law's weight goes into its `values`, which saves a product, and `ratios` are over that weight."""
    (count, columns), leads, fastest = weights.shape, np.ones(len(weights)), splat(1e-50, _TILE)
    for term in range(count):
        if term < reactions:
            # A law that is off may still have a derivative, so it gets a weight too small to matter.
            leads[term] = weights[term, 0] or 1e-100
        for column in range(columns):
            ratios[term, column] = weights[term, column] / leads[term]
    for tile in range(len(leaving)):
        fastest = larger(magnitude(_exits(leaving, tile, weights, 0)), fastest)
    scale = 2 / largest(fastest)
    for tile in range(len(leaving)):
        for column in range(columns):
            exits, shift = _exits(leaving, tile, weights, column), splat(2.0 * (column == 0), _TILE)
            store(diagonal, (tile * columns + column) * LANES, fma(splat(-scale, _TILE), exits, shift))
    for entry in range(len(terms)):
        store(values, entry * LANES, splat(scale * leads[terms[entry]], _TILE) * load(entering, entry * LANES, _TILE))
    return largest(fastest)


@inlined
def _exits(leaving: np.ndarray, tile: int, weights: np.ndarray, column: int) -> Any:
    total, term = splat(0.0, _TILE), 0
    while term < len(weights):
        factor = load(leaving, (tile * len(weights) + term) * LANES, _TILE)
        total, term = fma(splat(at(weights, term * weights.shape[1] + column), _TILE), factor, total), opaque(term + 1)
    return total


@kernel
def _begin(block: np.ndarray, slots: np.ndarray, shares: np.ndarray, vectors: np.ndarray) -> None:
    """`vectors` become zeros, `block`, and then `block` times each of `shares`."""
    columns, size = vectors.shape[1], vectors.shape[2]
    for place in range(0, 2 * columns * size, LANES):
        store(vectors, place, splat(0.0, _TILE))
    for state in range(len(slots)):
        for column in range(columns):
            store(vectors, (columns + column) * size + at(slots, state), load(block, state * columns + column, _ONE))
    for own in range(len(shares)):
        share = splat(shares[own], _TILE)
        for place in range(0, columns * size, LANES):
            store(vectors[2 + own], place, share * load(vectors[1], place, _TILE))


@kernel
def _gather(sums: np.ndarray, slots: np.ndarray, blocks: np.ndarray) -> None:
    columns, size = sums.shape[1], sums.shape[2]
    for own in range(len(blocks)):
        for state in range(len(slots)):
            for column in range(columns):
                value = load(sums, (own * columns + column) * size + at(slots, state), _ONE)
                store(blocks, (own * len(slots) + state) * columns + column, value)


@kernel
def _extend(
    matrix: tuple[np.ndarray, ...], vectors: np.ndarray, ring: int, coefficients: np.ndarray, opening: bool, lag: int
) -> float:
    """T_(k+1) = 2X·T_k − T_(k−1), except that T_1 = X·T_0 in an `opening` call.

    The products run together as a wave, each `lag` tiles behind the last, so that they share the cache.
    """
    tiles, terms, (_, columns, size) = len(matrix[4]), coefficients.shape[1], vectors.shape
    for front in range(0, tiles + (terms - 1) * lag, lag):
        for k in range(terms):
            first, last = max(front - k * lag, 0), min(front - (k - 1) * lag, tiles)
            _multiply((matrix, vectors[k % ring], vectors[(k - 1) % ring], vectors[(k - 2) % ring], first, last))
            for column in range(0, columns * size, size):
                start, end = column + first * LANES, column + last * LANES
                for place in range(start, end if opening and k == 0 else start, LANES):
                    store(vectors, place, splat(0.5, _TILE) * load(vectors, place, _TILE))
                if k % ring < ring - 1:
                    continue
                if ring == _SHORT_RING:
                    _add_terms(vectors, _SHORT_RING, coefficients, k, start, end)
                else:
                    _add_terms(vectors, _LONG_RING, coefficients, k, start, end)
    sizes, lanes, norm = splat(0.0, _TILE), local(_TILE), 0.0
    for place in range(0, tiles * LANES, LANES):
        sizes = sizes + magnitude(load(vectors[ring - 1], place, _TILE))
    store(lanes, 0, sizes)
    for lane in range(LANES):
        norm += at(lanes, lane)
    return norm


@inlined
def _add_terms(vectors: np.ndarray, ring: int, coefficients: np.ndarray, last: int, start: int, end: int) -> None:
    """Add the ring, whose `last` term has just been computed, to each sum from `start` up to `end`."""
    span, terms = vectors.shape[1] * vectors.shape[2], local(_TILE)
    for place in range(start, end, LANES):
        for i in range(ring):
            store(terms, i * LANES, load(vectors, i * span + place, _TILE))
        own = 0
        while own < len(coefficients):
            total, shares = (
                load(vectors, (ring + own) * span + place, _TILE),
                own * coefficients.shape[1] + last + 1 - ring,
            )
            for i in range(ring):
                total = fma(splat(at(coefficients, shares + i), _TILE), load(terms, i * LANES, _TILE), total)
            store(vectors, (ring + own) * span + place, total)
            own = opaque(own + 1)


@inlined
def _multiply(task: Any) -> None:
    """new = 2X·current − old for the tiles from `first` up to `last`. A constant count unrolls the loops over it."""
    column, left = 1, len(task[1]) - 1
    while left > _PANEL:
        _multiply_panel(task, column, _PANEL, False)
        column, left = column + _PANEL, left - _PANEL
    if left == 0:
        _multiply_panel(task, column, 0, True)
    elif left == 1:
        _multiply_panel(task, column, 1, True)
    elif left == 2:
        _multiply_panel(task, column, 2, True)
    elif left == 3:
        _multiply_panel(task, column, 3, True)
    else:
        _multiply_panel(task, column, 4, True)


@inlined
def _multiply_panel(task: Any, column: int, count: int, with_p: bool) -> None:
    """For `count` sensitivities from `column` on, and the probability too if `with_p`."""
    (starts, sources, terms, values, diagonal, ratios), new, current, old, first, last = task
    (columns, size), sums = old.shape, local(_TILE)
    for tile in range(first, last):
        slot = tile * LANES
        own, p = load(diagonal, slot * columns, _TILE), load(current, slot, _TILE)
        new_p = own * p - load(old, slot, _TILE)
        for i in range(count):
            place = (column + i) * size + slot
            fed = p * load(diagonal, slot * columns + (column + i) * LANES, _TILE) - load(old, place, _TILE)
            store(sums, i * LANES, fma(own, load(current, place, _TILE), fed))
        entry, laws, end = np.int64(at(starts, 2 * tile)), at(starts, 2 * tile + 1), at(starts, 2 * tile + 2)
        while entry < laws:
            source, value = at(sources, entry), load(values, entry * LANES, _TILE)
            flux, row = value * load(current, source, _TILE), at(terms, entry) * columns + column
            new_p = new_p + flux
            for i in range(count):
                moved = fma(value, load(current, (column + i) * size + source, _TILE), load(sums, i * LANES, _TILE))
                store(sums, i * LANES, fma(flux, splat(at(ratios, row + i), _TILE), moved))
            entry = opaque(entry + 1)
        while count and entry < end:
            flux = load(values, entry * LANES, _TILE) * load(current, at(sources, entry), _TILE)
            for i in range(count):
                ratio = splat(at(ratios, at(terms, entry) * columns + column + i), _TILE)
                store(sums, i * LANES, fma(flux, ratio, load(sums, i * LANES, _TILE)))
            entry = opaque(entry + 1)
        if with_p:
            store(new, slot, new_p)
        for i in range(count):
            store(new, (column + i) * size + slot, load(sums, i * LANES, _TILE))
