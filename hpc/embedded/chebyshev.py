"""Chebyshev series for one parameter set, on tiles of states.

Sensitivities go in panels of up to four, whose sums stay in registers. Each panel carries its own copy of the
probability, so it runs alone and stays in cache.
"""

from typing import Any

import numpy as np

from hpc.embedded.recurrence import Recurrence
from hpc.embedded.tiles import Tiles
from hpc.jit import inlined, kernel
from hpc.rates import Rates
from hpc.simd import LANES, aligned, at, fma, larger, largest, load, magnitude, opaque, splat, store, width
from hpc.space import StateSpace

_TILE, _ONE = width(LANES), width(1)
_PANEL = 4


class ChebyshevSeries:
    def __init__(self, space: StateSpace) -> None:
        self.tiles = tiles = Tiles.of(space)
        self.reactions, self.columns = len(space.network.reactions), space.network.columns
        count = len(tiles.states) // LANES
        # The factors at each entry's origins and at each tile's states, and 2(I + A/λ)/f off its diagonal.
        self.factors: np.ndarray | None = None
        self.entering, self.values = aligned(2, len(tiles.sources), LANES, fill=np.empty)
        self.leaving = aligned(count, len(space.network.term_reactions), LANES, fill=np.empty)
        panels = max(-(-(self.columns - 1) // _PANEL), 1)
        self.panels = [
            _Panel(np.array([0, *range(1 + i, self.columns, panels)]), count, tiles.reach) for i in range(panels)
        ]

    def load(self, rates: Rates, focus: float) -> float:
        tiles, weights = self.tiles, np.ascontiguousarray(rates.weights[:, :, 0])
        if rates.factors is not self.factors:
            self.factors = rates.factors
            _spread(rates.factors, tiles.states, tiles.terms, tiles.origins, self.entering, self.leaving)
        shift, factors = 2 / focus, (self.entering, self.leaving)
        fastest, leads = _assemble(weights, self.reactions, tiles.terms, *factors, shift, self.values)
        for panel in self.panels:
            ratios = _assemble_diagonal(weights, panel.columns, leads, self.leaving, shift, fastest, panel.diagonal)
            panel.matrix = tiles.starts, tiles.sources, tiles.terms, self.values, panel.diagonal, ratios
        return fastest

    def begin(self, block: np.ndarray | None, coefficients: np.ndarray) -> None:
        for panel in self.panels:
            start = panel.recurrence.open(len(coefficients), chained=block is None)
            if block is not None:
                _scatter(block, panel.columns, self.tiles.slots, start)
            panel.recurrence.begin(coefficients)

    def extend(self, coefficients: np.ndarray) -> tuple[float, float]:
        total = 0.0
        for panel in self.panels:
            p, s = panel.recurrence.extend(panel.matrix, None, coefficients)
            total += s
        return p, total

    def results(self) -> np.ndarray:
        blocks = np.empty((len(self.panels[0].recurrence.sums), len(self.tiles.slots), self.columns, 1))
        for panel in self.panels:
            _gather(panel.recurrence.sums, panel.columns, self.tiles.slots, blocks)
        return blocks


class _Panel:
    """Some `columns` of the block, the first being 0.

    `diagonal` (tile, column, lane) holds that of 2(I + A/λ)/f, and then what p takes from each sensitivity.
    """

    def __init__(self, columns: np.ndarray, tiles: int, reach: int) -> None:
        self.columns, self.diagonal = columns, aligned(tiles, len(columns), LANES, fill=np.empty)
        self.recurrence = Recurrence(len(columns), tiles, reach)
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
    shift: float,
    values: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Returns λ, and the weight that has gone into each term's `values`, which saves a product in the inner loop."""
    leads, fastest = np.ones(len(weights)), splat(1e-50, _TILE)
    for reaction in range(reactions):
        # A law that is off may still have a derivative, so it gets a weight too small to matter.
        leads[reaction] = weights[reaction, 0] or 1e-100
    for tile in range(len(leaving)):
        fastest = larger(magnitude(_exits(leaving, tile, weights, 0)), fastest)
    scale = shift / largest(fastest)
    for entry in range(len(terms)):
        store(values, entry * LANES, splat(scale * leads[terms[entry]], _TILE) * load(entering, entry * LANES, _TILE))
    return largest(fastest), leads


@kernel
def _assemble_diagonal(
    weights: np.ndarray,
    columns: np.ndarray,
    leads: np.ndarray,
    leaving: np.ndarray,
    shift: float,
    fastest: float,
    diagonal: np.ndarray,
) -> np.ndarray:
    """Returns the weights (term, column) over their `leads`."""
    ratios = np.empty((len(weights), len(columns)))
    for term in range(len(weights)):
        for i in range(len(columns)):
            ratios[term, i] = weights[term, columns[i]] / leads[term]
    for tile in range(len(leaving)):
        for i in range(len(columns)):
            exits, own = _exits(leaving, tile, weights, columns[i]), splat(shift * (i == 0), _TILE)
            store(diagonal, (tile * len(columns) + i) * LANES, fma(splat(-shift / fastest, _TILE), exits, own))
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
def _gather(sums: np.ndarray, columns: np.ndarray, slots: np.ndarray, blocks: np.ndarray) -> None:
    for own in range(len(blocks)):
        for state in range(len(slots)):
            for i in range(len(columns)):
                value = load(sums, (own * len(columns) + i) * sums.shape[2] + at(slots, state), _ONE)
                store(blocks, (own * len(slots) + state) * blocks.shape[2] + at(columns, i), value)
