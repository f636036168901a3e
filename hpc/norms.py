"""Measures a block in the units that matter: probability, and share of the Fisher information."""

import math
from typing import NamedTuple

import numpy as np

from hpc.accuracy import ROUNDING
from hpc.group import Group
from hpc.jit import kernel
from hpc.rates import Rates
from hpc.simd import Width, fma, larger, largest, load, load_shared, magnitude, splat, store, vector_for

_TINY = 1e-300
# While information fades, relative errors add up rather than die out, so each e-fold in a step counts
# this much more, and as much again as the e-folds so far. No more fading than DEEPEST can matter.
FADING, DEEPEST = 2.0, 1e6
# Information that sets in as a high power of time is wrong by a fixed share in the first step, however
# short. That is let pass in a brief step that multiplies it this much.
ONSET_GROWTH = 100.0
# The χ-distance of an error that keeps out of the tails is about this many times its sum. States rarer than RARE hold
# no cells but outliers.
TAIL_RATIO, RARE = 4.0, 1e-6


class Measure(NamedTuple):
    """For each lane: the column sums (column, lane), the trace Σ s²/p, and the size of an error block.

    `plain_error` is the part of that size that concerns the probability alone. If there are sensitivities, `level`
    (state, lane) is the size of p, or of its error where that is larger: far in a tail p is noise, and a score
    over it would have poles.
    """

    sums: np.ndarray
    trace: np.ndarray
    error: np.ndarray
    plain_error: np.ndarray
    level: np.ndarray


def measure(block: np.ndarray, error: np.ndarray | None, floor: float, group: Group) -> Measure:
    """Collective. With the score u = s/(level + floor), an error (δp, δs) has the size

        Σ |δp| + Σ (2 |u δs| + u² |δp|) / Σ s u.

    The second part bounds the relative change of the information to first order.
    """
    columns, lanes = block.shape[1:]
    level = np.empty((len(block) * (columns > 1), lanes))
    totals = group.sum(_totals(block, block[:0] if error is None else error, floor, level, vector_for(lanes)))
    trace, plain = totals[columns] + _TINY, totals[columns + 1]
    return Measure(totals[:columns], trace, plain + totals[columns + 2] / trace, plain, level)


@kernel
def _totals(block: np.ndarray, error: np.ndarray, floor: float, level: np.ndarray, lanes: Width) -> np.ndarray:
    states, columns, size = block.shape
    totals = np.zeros((columns + 3, size))
    for first in range(0, size, len(lanes)):
        mass = trace = plain = weighted = zero = splat(0.0, lanes)
        for state in range(states):
            row = state * columns * size + first
            p = load(block, row, lanes)
            mass = mass + p
            slip = magnitude(load(error, row, lanes)) if len(error) else zero
            plain = plain + slip
            if columns == 1:
                continue
            p = larger(slip, magnitude(p))
            store(level, state * size + first, p)
            inverse = splat(1.0, lanes) / (p + splat(floor, lanes))
            squares = crossed = zero
            for column in range(size, columns * size, size):
                s = load(block, row + column, lanes)
                store(totals, first + column, load(totals, first + column, lanes) + s)
                squares = fma(s, s, squares)
                if len(error):
                    crossed = crossed + magnitude(s * load(error, row + column, lanes))
            trace = fma(squares, inverse, trace)
            weighted = fma(fma(squares * inverse, slip, crossed + crossed), inverse, weighted)
        store(totals, first, mass)
        store(totals, first + columns * size, trace)
        store(totals, first + (columns + 1) * size, plain)
        store(totals, first + (columns + 2) * size, weighted)
    return totals


def tail_error(block: np.ndarray, error: np.ndarray, group: Group) -> np.ndarray:
    """Each lane's χ-distance √Σ δp²/p, on the scale of Σ |δp|. Collective.

    The log-likelihood of n cells moves by about √n times that distance.
    """
    return np.sqrt(group.sum(_chi_squared(block, error, vector_for(block.shape[2])))) / TAIL_RATIO


@kernel
def _chi_squared(block: np.ndarray, error: np.ndarray, lanes: Width) -> np.ndarray:
    size, totals = block.shape[2], np.empty(block.shape[2])
    for first in range(0, size, len(lanes)):
        total = splat(0.0, lanes)
        for place in range(first, block.size, block.shape[1] * size):
            slip, p = magnitude(load(error, place, lanes)), magnitude(load(block, place, lanes))
            total = fma(slip, slip / (larger(slip, p) + splat(RARE, lanes)), total)
        store(totals, first, total)
    return totals


@kernel
def lasting_errors(
    trace: np.ndarray, error: np.ndarray, plain_error: np.ndarray, before: np.ndarray, peak: np.ndarray, brief: bool
) -> np.ndarray:
    """Each lane's local error as it counts towards results, given the trace `before` the step and its `peak`."""
    lasting = np.empty(len(trace))
    for lane in range(len(trace)):
        fading, depth = before[lane] / trace[lane], peak[lane] / trace[lane]
        folds, earlier = math.log(min(max(fading, 1), DEEPEST)), math.log(min(max(depth, 1), DEEPEST))
        onset = brief and fading * ONSET_GROWTH < 1
        lasting[lane] = plain_error[lane] if onset else error[lane] * (1 + (FADING + earlier) * folds)
    return lasting


@kernel
def lost_share(before: np.ndarray, after: np.ndarray, trace: np.ndarray) -> float:
    """The most that any lane lost of its probability and its information, between these column sums."""
    most = 0.0
    for lane in range(len(trace)):
        lost, squares = abs(before[0, lane] - after[0, lane]), 0.0
        for column in range(1, len(before)):
            squares += (before[column, lane] - after[column, lane]) ** 2
        share = lost + squares / ((lost + ROUNDING) * trace[lane])
        most = max(most, share if share < math.inf else math.inf)
    return most


def importance(
    block: np.ndarray, found: Measure, floor: float, rates: Rates, reactions: int, duration: float
) -> np.ndarray:
    """What each state holds, or passes on within `duration`, of the probability and of the information.

    That is (p + s²/(p·trace))·(1 + duration·exit rate), in the lane where it is largest.
    """
    return _importance(block, found.level, found.trace, floor, *rates, reactions, duration, vector_for(block.shape[2]))


@kernel
def _importance(
    block: np.ndarray,
    level: np.ndarray,
    trace: np.ndarray,
    floor: float,
    weights: np.ndarray,
    factors: np.ndarray,
    reactions: int,
    duration: float,
    lanes: Width,
) -> np.ndarray:
    states, columns, size = block.shape
    result = np.empty(states)
    for state in range(states):
        most = splat(0.0, lanes)
        for first in range(0, size, len(lanes)):
            row = state * columns * size + first
            p = share = magnitude(load(block, row, lanes))
            squares = exits = splat(0.0, lanes)
            for column in range(size, columns * size, size):
                s = load(block, row + column, lanes)
                squares = fma(s, s, squares)
            if columns > 1:
                share = p + squares / (
                    (load(level, state * size + first, lanes) + splat(floor, lanes)) * load(trace, first, lanes)
                )
            for reaction in range(reactions):
                factor = load_shared(factors, state * factors.shape[1] + reaction, first, lanes)
                exits = fma(load(weights, reaction * columns * size + first, lanes), factor, exits)
            most = larger(fma(share * exits, splat(duration, lanes), share), most)
        result[state] = largest(most)
    return result
