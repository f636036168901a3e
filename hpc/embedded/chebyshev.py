"""The Chebyshev recurrence, on tiles of states.

Sensitivities go in panels of up to four, whose sums stay in registers. Each panel carries its own copy of the
probability, so it runs alone and stays in cache.
"""

from typing import Any

import numpy as np

from hpc.embedded.tiles import Tiles
from hpc.jit import inlined, kernel
from hpc.rates import Rates
from hpc.simd import (
    LANES,
    aligned,
    at,
    fma,
    lane_sum,
    larger,
    largest,
    load,
    local,
    magnitude,
    opaque,
    splat,
    store,
    width,
)
from hpc.space import StateSpace

# Terms are written round a ring, and added to the sums whenever that is full. The long one pays for several sums.
_SHORT_RING, _LONG_RING, _FEW_SUMS = 2, 6, 2
_TILE, _ONE = width(LANES), width(1)
# In tiles: the least by which one product trails the last.
_LEAST_LAG = 24
_PANEL = 4


class ChebyshevSeries:
    def __init__(self, space: StateSpace) -> None:
        self.tiles = tiles = Tiles.of(space)
        self.reactions, self.columns = len(space.network.reactions), space.network.columns
        count = len(tiles.states) // LANES
        # The factors at each entry's origins and at each tile's states, and the entries of 2(I + A/λ) off the diagonal.
        self.factors: np.ndarray | None = None
        self.entering, self.values = aligned(2, len(tiles.sources), LANES, fill=np.empty)
        self.leaving = aligned(count, len(space.network.term_reactions), LANES, fill=np.empty)
        self.ring, panels = _SHORT_RING, max(-(-(self.columns - 1) // _PANEL), 1)
        self.panels = [_Panel(np.array([0, *range(1 + i, self.columns, panels)]), count) for i in range(panels)]

    def load(self, rates: Rates) -> float:
        tiles, weights = self.tiles, np.ascontiguousarray(rates.weights[:, :, 0])
        if rates.factors is not self.factors:
            self.factors = rates.factors
            _spread(rates.factors, tiles.states, tiles.terms, tiles.origins, self.entering, self.leaving)
        fastest, leads = _assemble(weights, self.reactions, tiles.terms, self.entering, self.leaving, self.values)
        for panel in self.panels:
            ratios = _assemble_diagonal(weights, panel.columns, leads, self.leaving, 2 / fastest, panel.diagonal)
            panel.matrix = tiles.starts, tiles.sources, tiles.terms, self.values, panel.diagonal, ratios
        return fastest

    def begin(self, block: np.ndarray | None, coefficients: np.ndarray) -> None:
        last, self.ring = self.ring, _SHORT_RING if len(coefficients) <= _FEW_SUMS else _LONG_RING
        self.opening, self.sums = True, len(coefficients)
        for panel in self.panels:
            old = panel.vectors
            if len(old) < self.ring + self.sums:
                panel.vectors = aligned(self.ring + max(self.sums, _FEW_SUMS), *old.shape[1:], fill=np.empty)
            if block is None:
                panel.vectors[self.ring - 1] = old[last]
            else:
                _scatter(block, panel.columns, self.tiles.slots, panel.vectors[self.ring - 1])
            _begin(np.ascontiguousarray(coefficients), panel.vectors[self.ring - 2 :])

    def extend(self, coefficients: np.ndarray) -> tuple[float, float]:
        coefficients, lag = np.ascontiguousarray(coefficients), max(self.tiles.reach, _LEAST_LAG)
        opening, self.opening, total = self.opening, False, 0.0
        for panel in self.panels:
            p, s = _extend(panel.matrix, panel.vectors, self.ring, coefficients, opening, lag)
            total += s
        return p, total

    def results(self) -> np.ndarray:
        blocks = np.empty((self.sums, len(self.tiles.slots), self.columns, 1))
        for panel in self.panels:
            _gather(panel.vectors[self.ring :], panel.columns, self.tiles.slots, blocks)
        return blocks


class _Panel:
    """Some `columns` of the block, the first being 0. `vectors` are (term or sum, column, slot).

    `diagonal` (tile, column, lane) holds that of 2(I + A/λ), and then what p takes from each sensitivity.
    """

    def __init__(self, columns: np.ndarray, tiles: int) -> None:
        self.columns, self.diagonal = columns, aligned(tiles, len(columns), LANES, fill=np.empty)
        # An odd number of cache lines keeps the columns in different sets of the cache.
        self.vectors = np.empty((0, len(columns), (tiles | 1) * LANES))
        self.matrix: tuple[np.ndarray, ...] = ()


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
) -> tuple[float, np.ndarray]:
    """Returns λ, and the weight that has gone into each term's `values`, which saves a product in the inner loop."""
    leads, fastest = np.ones(len(weights)), splat(1e-50, _TILE)
    for reaction in range(reactions):
        # A law that is off may still have a derivative, so it gets a weight too small to matter.
        leads[reaction] = weights[reaction, 0] or 1e-100
    for tile in range(len(leaving)):
        fastest = larger(magnitude(_exits(leaving, tile, weights, 0)), fastest)
    scale = 2 / largest(fastest)
    for entry in range(len(terms)):
        store(values, entry * LANES, splat(scale * leads[terms[entry]], _TILE) * load(entering, entry * LANES, _TILE))
    return largest(fastest), leads


@kernel
def _assemble_diagonal(
    weights: np.ndarray, columns: np.ndarray, leads: np.ndarray, leaving: np.ndarray, scale: float, diagonal: np.ndarray
) -> np.ndarray:
    """Returns the weights (term, column) over their `leads`."""
    ratios = np.empty((len(weights), len(columns)))
    for term in range(len(weights)):
        for i in range(len(columns)):
            ratios[term, i] = weights[term, columns[i]] / leads[term]
    for tile in range(len(leaving)):
        for i in range(len(columns)):
            exits, shift = _exits(leaving, tile, weights, columns[i]), splat(2.0 * (i == 0), _TILE)
            store(diagonal, (tile * len(columns) + i) * LANES, fma(splat(-scale, _TILE), exits, shift))
    return ratios


@inlined
def _exits(leaving: np.ndarray, tile: int, weights: np.ndarray, column: int) -> Any:
    total, term = splat(0.0, _TILE), 0
    while term < len(weights):
        factor = load(leaving, (tile * len(weights) + term) * LANES, _TILE)
        total, term = fma(splat(at(weights, term * weights.shape[1] + column), _TILE), factor, total), opaque(term + 1)
    return total


@kernel
def _scatter(block: np.ndarray, columns: np.ndarray, slots: np.ndarray, vector: np.ndarray) -> None:
    for place in range(0, vector.size, LANES):
        store(vector, place, splat(0.0, _TILE))
    for state in range(len(slots)):
        for i in range(len(columns)):
            value = load(block, state * block.shape[1] + at(columns, i), _ONE)
            store(vector, i * vector.shape[1] + at(slots, state), value)


@kernel
def _begin(shares: np.ndarray, vectors: np.ndarray) -> None:
    """The first of `vectors` becomes zeros, and those after the second become it times each of `shares`."""
    span = vectors.shape[1] * vectors.shape[2]
    for place in range(0, span, LANES):
        store(vectors, place, splat(0.0, _TILE))
    for own in range(len(shares)):
        share = splat(shares[own], _TILE)
        for place in range(span, 2 * span, LANES):
            store(vectors, (1 + own) * span + place, share * load(vectors, place, _TILE))


@kernel
def _gather(sums: np.ndarray, columns: np.ndarray, slots: np.ndarray, blocks: np.ndarray) -> None:
    for own in range(len(blocks)):
        for state in range(len(slots)):
            for i in range(len(columns)):
                value = load(sums, (own * len(columns) + i) * sums.shape[2] + at(slots, state), _ONE)
                store(blocks, (own * len(slots) + state) * blocks.shape[2] + at(columns, i), value)


@kernel
def _extend(
    matrix: tuple[np.ndarray, ...], vectors: np.ndarray, ring: int, coefficients: np.ndarray, opening: bool, lag: int
) -> tuple[float, float]:
    """T_(k+1) = 2X·T_k − T_(k−1), except that T_1 = X·T_0 in an `opening` call.

    A few products run together as a wave, each `lag` tiles behind the last, so that they share the cache.
    """
    for first in range(0, coefficients.shape[1], _LONG_RING):
        _run_wave(matrix, vectors, ring, coefficients, first, opening, lag)
    _, columns, size = vectors.shape
    return _norm(vectors[ring - 1], 0, size), _norm(vectors[ring - 1], size, columns * size)


@inlined
def _run_wave(
    matrix: Any, vectors: np.ndarray, ring: int, coefficients: np.ndarray, leader: int, opening: bool, lag: int
) -> None:
    tiles, terms, (_, columns, size) = len(matrix[4]), min(coefficients.shape[1] - leader, _LONG_RING), vectors.shape
    for front in range(0, tiles + (terms - 1) * lag, lag):
        for behind in range(terms):
            k, first, last = leader + behind, max(front - behind * lag, 0), min(front - (behind - 1) * lag, tiles)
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


@inlined
def _norm(vector: np.ndarray, start: int, end: int) -> float:
    sizes = splat(0.0, _TILE)
    for place in range(start, end, LANES):
        sizes = sizes + magnitude(load(vector, place, _TILE))
    return lane_sum(sizes)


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
    size, sums = old.shape[1], local(_TILE)
    for tile in range(first, last):
        slot = tile * LANES
        own, p = load(diagonal, slot * columns, _TILE), load(current, slot, _TILE)
        store(sums, 0, own * p - load(old, slot, _TILE))
        for i in range(1, columns):
            fed = p * load(diagonal, slot * columns + i * LANES, _TILE) - load(old, i * size + slot, _TILE)
            store(sums, i * LANES, fma(own, load(current, i * size + slot, _TILE), fed))
        entry, laws, end = np.int64(at(starts, 2 * tile)), at(starts, 2 * tile + 1), at(starts, 2 * tile + 2)
        while entry < laws:
            source, value = at(sources, entry), load(values, entry * LANES, _TILE)
            flux, row = value * load(current, source, _TILE), at(terms, entry) * columns
            store(sums, 0, load(sums, 0, _TILE) + flux)
            for i in range(1, columns):
                moved = fma(value, load(current, i * size + source, _TILE), load(sums, i * LANES, _TILE))
                store(sums, i * LANES, fma(flux, splat(at(ratios, row + i), _TILE), moved))
            entry = opaque(entry + 1)
        while columns > 1 and entry < end:
            flux = load(values, entry * LANES, _TILE) * load(current, at(sources, entry), _TILE)
            for i in range(1, columns):
                ratio = splat(at(ratios, at(terms, entry) * columns + i), _TILE)
                store(sums, i * LANES, fma(flux, ratio, load(sums, i * LANES, _TILE)))
            entry = opaque(entry + 1)
        for i in range(columns):
            store(new, i * size + slot, load(sums, i * LANES, _TILE))
