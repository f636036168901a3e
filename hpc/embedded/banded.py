"""Implicit stages on banded generators, with one parameter set in each lane of a vector.

The time goes into moving factors and blocks between caches. So a vector of lanes runs a whole recipe in one
call, and probabilities alone are solved in single precision where the tolerance allows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpc.embedded.elimination import list_exits, list_feeds, solve
from hpc.embedded.mixing import combine, mixture_of
from hpc.engine import UNSOLVED, Recipe
from hpc.jit import inlined, kernel
from hpc.rates import Rates
from hpc.simd import LANES, Width, aligned, at, fma, largest, load, load_shared, magnitude, splat, store, width
from hpc.space import StateSpace
from hpc.space.search import find_origins

WIDEST_BAND = 24
# The probability that single precision misplaces in a step, with room to spare.
SINGLE_ROUNDING = 5e-6
# A vector of single precision fills the same bytes with this many lanes.
SINGLE_LANES = 2 * LANES


class _Room:
    """Packed `slots` (slot, state, column, lane) with `band` rows of zeros at each end, and room for the factors."""

    def __init__(self, slots: int, states: int, columns: int, band: int, precision: type) -> None:
        size = LANES if precision is float else SINGLE_LANES

        def empty(*shape: int) -> np.ndarray:
            return aligned(*shape, size, fill=np.empty, precision=precision)

        self.precision, self.lanes, self.wide = precision, width(size, precision), width(size)
        self.slots = empty(slots, states + 2 * band, columns)
        lower, upper = empty(states + 2 * band, band), empty(states + 2 * band, band + 1)
        p, drained = empty(states + 2 * band), empty(states + 2 * band)
        self.slots[:, :band] = self.slots[:, -band:] = 0
        for array in (lower, upper, p, drained):
            array[: 2 * band] = array[-2 * band :] = 0
        self.factors = lower, upper, drained, p


def _stacked(rates: Sequence[Rates], scale: float, precision: type) -> tuple[np.ndarray, np.ndarray]:
    """Scaled weights and factors, each with the moment as first axis. Steady factors have one moment."""
    with np.errstate(over="ignore"):
        weights: np.ndarray = (np.array([own.weights for own in rates]) * scale).astype(precision, copy=False)
    steady = rates[0].factors is rates[-1].factors
    return weights, rates[0].factors[None] if steady else np.array([own.factors for own in rates])


class BandedStages:
    """For one vector of lanes with sensitivities."""

    def __init__(self, space: StateSpace, kept: int, scratch: int) -> None:
        origins, _, band = find_origins(space.targets, 0, 0)
        band = max(band, 1)
        self.room = _Room(kept + scratch, len(space), space.network.columns, band, float)
        self.blocks = self.room.slots[:kept, band:-band]
        feeds = list_feeds(space.targets, origins, space.network.term_reactions, space.network.sourced, band)
        self.pattern = list_exits(space.targets, band)[:2], feeds

    def run(self, recipe: Recipe, slots: np.ndarray, rates: Sequence[Rates], scale: float) -> None:
        room = self.room
        _run(room.slots, slots, *recipe[:2], *_stacked(rates, scale, float), *self.pattern, room.factors, room.lanes)


class PlainStages:
    """For any number of vectors without sensitivities, which take turns in one room."""

    def __init__(self, space: StateSpace, kept: int, scratch: int, lanes: int, rounding: float) -> None:
        band, self.rounding = max(find_origins(space.targets, 0, 0)[2], 1), rounding
        self.shape = kept + scratch, len(space), 1, band
        single = rounding >= SINGLE_ROUNDING and lanes % SINGLE_LANES == 0
        self.room = _Room(*self.shape, np.float32 if single else float)
        self.blocks = aligned(kept, len(space), 1, lanes, fill=np.empty)
        self.exits = list_exits(space.targets, band)

    def run(self, recipe: Recipe, slots: np.ndarray, rates: Sequence[Rates], scale: float) -> None:
        room = self.room
        generator = *_stacked(rates, scale, room.precision), self.exits, room.factors
        defects = _run_plain(self.blocks, room.slots, slots, *recipe, *generator, room.lanes, room.wide)
        # Rates beyond the range of single precision show here too.
        if room.precision is not float and not np.abs(defects).max() <= self.rounding:
            self.room = _Room(*self.shape, float)
            self.run(recipe, slots, rates, scale)


@kernel
def _run(
    memory: np.ndarray,
    slots: np.ndarray,
    lines: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    exits: tuple[np.ndarray, ...],
    feeds: np.ndarray,
    factorised: tuple[np.ndarray, ...],
    lanes: Width,
) -> None:
    last = UNSOLVED
    for line in range(len(lines)):
        rates = weights[lines[line, 1]], factors[min(lines[line, 1], len(factors) - 1)], 0
        last = _follow(memory, slots, lines, shares, line, last, rates, exits, feeds, factorised, lanes)


@inlined
def _follow(
    memory: np.ndarray,
    slots: np.ndarray,
    lines: np.ndarray,
    shares: np.ndarray,
    line: int,
    last: int,
    rates: Any,
    exits: Any,
    feeds: Any,
    factorised: Any,
    lanes: Width,
) -> int:
    """Carry out one line. `last` is the moment that is factorised; returns that of afterwards."""
    band, moment = factorised[0].shape[1], lines[line, 1]
    if moment == UNSOLVED:
        if line == 0 or lines[line - 1, 1] != UNSOLVED:
            combine(memory, slots, lines, shares, line, band, lanes)
        return last
    mixture, into = mixture_of(memory, slots, lines[line], shares[line], lanes)
    task = memory, mixture, into, rates, exits, factorised, moment != last
    # A constant band unrolls the loops over it.
    if band == 1:
        solve(task, feeds, 1, lanes)
    elif band == 2:
        solve(task, feeds, 2, lanes)
    elif band == 3:
        solve(task, feeds, 3, lanes)
    elif band == 4:
        solve(task, feeds, 4, lanes)
    else:
        solve(task, feeds, band, lanes)
    return moment


@kernel
def _run_plain(
    blocks: np.ndarray,
    memory: np.ndarray,
    slots: np.ndarray,
    lines: np.ndarray,
    shares: np.ndarray,
    watched: int,
    most: float,
    weights: np.ndarray,
    factors: np.ndarray,
    exits: tuple[np.ndarray, ...],
    factorised: tuple[np.ndarray, ...],
    lanes: Width,
    wide: Width,
) -> np.ndarray:
    """Returns the defects (slot, lane) in the results' sums. `wide` is `lanes` in double precision.

    Single precision would drown the lost probability. So each slot's sum is carried along in `masses`, less
    what flows out, and the results are mended to have those sums.
    """
    band, size, (read, written) = factorised[0].shape[1], len(lanes), _uses(slots, lines)
    masses, defects = np.zeros((len(memory), size)), np.zeros((len(blocks), blocks.shape[3]))
    for first in range(0, blocks.shape[3], size):
        for slot in range(len(blocks)):
            if read >> slot & 1:
                store(masses, slot * size, _copy_in(blocks[slot], first, memory[slot], band, wide))
        last = UNSOLVED
        for line in range(len(lines)):
            into, moment, mass = slots[lines[line, 0]], lines[line, 1], splat(0.0, wide)
            rates = weights[moment], factors[min(moment, len(factors) - 1)], first
            last = _follow(memory, slots, lines, shares, line, last, rates, exits[:2], None, factorised, lanes)
            for term in range(lines[line, 2]):
                own = load(masses, slots[lines[line, 3 + term]] * size, wide)
                mass = fma(splat(shares[line, term], wide), own, mass)
            if moment != UNSOLVED:
                mass = mass - _outflow(memory[into], band, rates, exits[2], wide)
            store(masses, into * size, mass)
        useless = False
        for slot in range(len(blocks)):
            if written >> slot & 1:
                mass = load(masses, slot * size, wide)
                defect, norm = _copy_out(memory[slot], band, mass, blocks[slot], first, wide)
                store(defects[slot], first, defect)
                useless |= slot == slots[watched] and largest(norm) > most
        if useless:
            for slot in range(len(blocks)):
                for state in range(blocks.shape[1] if written >> slot & 1 else 0):
                    for lane in range(first + size, blocks.shape[3], size):
                        store(blocks[slot], state * blocks.shape[3] + lane, splat(0.0, wide))
            break
    return defects


@inlined
def _uses(slots: np.ndarray, lines: np.ndarray) -> tuple[int, int]:
    """A bit for each slot that is read before it is written, and one for each that is written."""
    read = written = 0
    for line in range(len(lines)):
        for term in range(lines[line, 2]):
            read |= 1 << slots[lines[line, 3 + term]] & ~written
        written |= 1 << slots[lines[line, 0]]
    return read, written


@inlined
def _copy_in(block: np.ndarray, first: int, slot: np.ndarray, band: int, wide: Width) -> Any:
    """Returns the block's sum."""
    mass = splat(0.0, wide)
    for state in range(len(block)):
        values = load(block, state * block.shape[2] + first, wide)
        store(slot, (state + band) * len(wide), values)
        mass = mass + values
    return mass


@inlined
def _outflow(slot: np.ndarray, band: int, rates: Any, leaks: np.ndarray, wide: Width) -> Any:
    (weights, factors, first), total = rates, splat(0.0, wide)
    for leak in range(len(leaks)):
        state, term = at(leaks, 2 * leak), at(leaks, 2 * leak + 1)
        factor = load_shared(factors, state * factors.shape[1] + term, first, wide)
        rate = factor * load(weights, term * weights.shape[2] + first, wide)
        total = fma(rate, load(slot, (state + band) * len(wide), wide), total)
    return total


@inlined
def _copy_out(slot: np.ndarray, band: int, mass: Any, block: np.ndarray, first: int, wide: Width) -> Any:
    """In single precision, each value takes a part of the sum's defect, by its size. Returns defect and 1-norm."""
    defect, size = splat(0.0, wide), splat(1e-300, wide)
    if slot.itemsize == 4:
        defect = mass
        for place in range(band * len(wide), (len(block) + band) * len(wide), len(wide)):
            values = load(slot, place, wide)
            defect, size = defect - values, size + magnitude(values)
    share, norm = defect / size, splat(0.0, wide)
    for state in range(len(block)):
        values = load(slot, (state + band) * len(wide), wide)
        values = fma(magnitude(values), share, values)
        store(block, state * block.shape[2] + first, values)
        norm = norm + magnitude(values)
    return defect, norm
