"""Linear combinations of the packed slots (slot, state, column, lane) that a recipe works on."""

from typing import Any

import numpy as np

from hpc.engine import UNSOLVED
from hpc.jit import inlined
from hpc.simd import Width, at, fma, is_single, load, splat, store

# The vectors that one line combines before the next takes its turn.
_STRETCH = 32
# Added to every value, since processors are slow on those near underflow. It is far below any rounding.
_SINGLE_FLOOR = 1e-27


@inlined
def _term(span: int, slots: np.ndarray, line: np.ndarray, shares: np.ndarray, i: int, lanes: Width) -> Any:
    return span * at(slots, at(line, 3 + i)), splat(at(shares, i), lanes)


@inlined
def mixture_of(memory: np.ndarray, slots: np.ndarray, line: np.ndarray, shares: np.ndarray, lanes: Width) -> Any:
    """What a line combines, as a tuple, which stays in registers; and where in `memory` its result begins."""
    of = memory.size // len(memory), slots, line, shares
    early = _term(*of, 0, lanes), _term(*of, 1, lanes), _term(*of, 2, lanes), _term(*of, 3, lanes)
    terms = (*early, _term(*of, 4, lanes), _term(*of, 5, lanes), _term(*of, 6, lanes))
    floor = splat(_SINGLE_FLOOR if is_single(lanes) else -0.0, lanes)
    return (at(line, 2), floor, terms), of[0] * at(slots, at(line, 0))


@inlined
def mix(memory: np.ndarray, place: int, mixture: Any, lanes: Width) -> Any:
    """The mixture's vector at `place` within a slot."""
    count, total, terms = mixture
    for i in range(len(terms)):
        if i and i >= count:
            break
        start, share = terms[i]
        total = fma(share, load(memory, start + place, lanes), total)
    return total


@inlined
def combine(
    memory: np.ndarray, slots: np.ndarray, lines: np.ndarray, shares: np.ndarray, opening: int, band: int, lanes: Width
) -> None:
    """The unsolved lines from `opening` on, a stretch at a time, so that later ones find their terms in cache."""
    size, row = len(lanes), memory.shape[2] * len(lanes)
    end = (memory.shape[1] - band) * row
    for stretch in range(band * row, end, _STRETCH * size):
        for line in range(opening, len(lines)):
            if lines[line, 1] != UNSOLVED:
                break
            mixture, into = mixture_of(memory, slots, lines[line], shares[line], lanes)
            for place in range(stretch, min(stretch + _STRETCH * size, end), size):
                store(memory, into + place, mix(memory, place, mixture, lanes))
