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
_DOUBLE = width(LANES)


class _Room:
    """Packed `slots` (slot, state, column, lane) with `band` rows of zeros at each end, and room for the factors."""

    def __init__(self, slots: int, states: int, columns: int, band: int, precision: type) -> None:
        def empty(*shape: int) -> np.ndarray:
            return aligned(*shape, LANES, fill=np.empty, precision=precision)

        self.precision, self.lanes = precision, width(LANES, precision)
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
        self.room = _Room(*self.shape, np.float32 if rounding >= SINGLE_ROUNDING else float)
        self.blocks = aligned(kept, len(space), 1, lanes, fill=np.empty)
        self.exits = list_exits(space.targets, band)

    def run(self, recipe: Recipe, slots: np.ndarray, rates: Sequence[Rates], scale: float) -> None:
        room = self.room
        stacked = _stacked(rates, scale, room.precision)
        defects = _run_plain(self.blocks, room.slots, slots, *recipe, *stacked, self.exits, room.factors, room.lanes)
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
) -> np.ndarray:
    """Returns the defects (slot, lane) in the results' sums.

    Single precision would drown the lost probability. So each slot's sum is carried along in `masses`, less
    what flows out, and the results are mended to have those sums.
    """
    band, size, (read, written) = factorised[0].shape[1], len(lanes), _uses(slots, lines)
    masses, defects = np.zeros((len(memory), size)), np.zeros((len(blocks), blocks.shape[3]))
    for first in range(0, blocks.shape[3], size):
        for slot in range(len(blocks)):
            if read >> slot & 1:
                store(masses, slot * size, _copy_in(blocks[slot], first, memory[slot], band))
        last = UNSOLVED
        for line in range(len(lines)):
            into, moment, mass = slots[lines[line, 0]], lines[line, 1], splat(0.0, _DOUBLE)
            rates = weights[moment], factors[min(moment, len(factors) - 1)], first
            last = _follow(memory, slots, lines, shares, line, last, rates, exits[:2], None, factorised, lanes)
            for term in range(lines[line, 2]):
                own = load(masses, slots[lines[line, 3 + term]] * size, _DOUBLE)
                mass = fma(splat(shares[line, term], _DOUBLE), own, mass)
            if moment != UNSOLVED:
                mass = mass - _outflow(memory[into], band, rates, exits[2])
            store(masses, into * size, mass)
        useless = False
        for slot in range(len(blocks)):
            if written >> slot & 1:
                defect, norm = _copy_out(memory[slot], band, load(masses, slot * size, _DOUBLE), blocks[slot], first)
                store(defects[slot], first, defect)
                useless |= slot == slots[watched] and largest(norm) > most
        if useless:
            for slot in range(len(blocks)):
                for state in range(blocks.shape[1] if written >> slot & 1 else 0):
                    for lane in range(first + size, blocks.shape[3], size):
                        store(blocks[slot], state * blocks.shape[3] + lane, splat(0.0, _DOUBLE))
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
def _copy_in(block: np.ndarray, first: int, slot: np.ndarray, band: int) -> Any:
    """Returns the block's sum."""
    mass = splat(0.0, _DOUBLE)
    for state in range(len(block)):
        values = load(block, state * block.shape[2] + first, _DOUBLE)
        store(slot, (state + band) * LANES, values)
        mass = mass + values
    return mass


@inlined
def _outflow(slot: np.ndarray, band: int, rates: Any, leaks: np.ndarray) -> Any:
    (weights, factors, first), total = rates, splat(0.0, _DOUBLE)
    for leak in range(len(leaks)):
        state, term = at(leaks, 2 * leak), at(leaks, 2 * leak + 1)
        factor = load_shared(factors, state * factors.shape[1] + term, first, _DOUBLE)
        rate = factor * load(weights, term * weights.shape[2] + first, _DOUBLE)
        total = fma(rate, load(slot, (state + band) * LANES, _DOUBLE), total)
    return total


@inlined
def _copy_out(slot: np.ndarray, band: int, mass: Any, block: np.ndarray, first: int) -> Any:
    """In single precision, each value takes a part of the sum's defect, by its size. Returns defect and 1-norm."""
    defect, size = splat(0.0, _DOUBLE), splat(1e-300, _DOUBLE)
    if slot.itemsize == 4:
        defect = mass
        for place in range(band * LANES, (len(block) + band) * LANES, LANES):
            values = load(slot, place, _DOUBLE)
            defect, size = defect - values, size + magnitude(values)
    share, norm = defect / size, splat(0.0, _DOUBLE)
    for state in range(len(block)):
        values = load(slot, (state + band) * LANES, _DOUBLE)
        values = fma(magnitude(values), share, values)
        store(block, state * block.shape[2] + first, values)
        norm = norm + magnitude(values)
    return defect, norm
