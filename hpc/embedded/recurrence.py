"""The terms and sums of a Chebyshev series, however its vectors are laid out."""

from typing import Any

import numpy as np

from hpc.embedded.products import multiply_lanes, multiply_tiles
from hpc.jit import inlined, kernel
from hpc.simd import LANES, aligned, at, fma, lane_sum, load, local, magnitude, opaque, splat, store, width

# Terms are written round a ring, and added to the sums whenever that is full. The long one pays for several sums.
_SHORT_RING, _LONG_RING, _FEW_SUMS = 2, 6, 2
# In vectors: the least by which one product trails the last.
_LEAST_LAG = 24
_VECTOR = width(LANES)


class Recurrence:
    """For `columns` of `count` vectors each, where a product reads up to `reach` vectors away."""

    def __init__(self, columns: int, count: int, reach: int) -> None:
        # An odd number of cache lines keeps the columns in different sets of the cache.
        self.vectors = np.empty((0, columns, (count | 1) * LANES))
        self.count, self.lag, self.ring = count, max(reach, _LEAST_LAG), _SHORT_RING

    def open(self, sums: int, *, chained: bool) -> np.ndarray:
        """Make room. Returns the block (column, slot) to start from, which is the first sum so far if `chained`."""
        old, first_sum = self.vectors, self.ring
        self.ring, self.opening = _SHORT_RING if sums <= _FEW_SUMS else _LONG_RING, True
        if len(old) < self.ring + sums:
            self.vectors = aligned(self.ring + max(sums, _FEW_SUMS), *old.shape[1:], fill=np.empty)
        self.sums = self.vectors[self.ring : self.ring + sums]
        if chained:
            self.vectors[self.ring - 1] = old[first_sum]
        return self.vectors[self.ring - 1]

    def begin(self, coefficients: np.ndarray) -> None:
        _begin(np.ascontiguousarray(coefficients), self.vectors[self.ring - 2 :])

    def extend(self, tiled: tuple | None, lanewise: tuple | None, coefficients: np.ndarray) -> tuple[float, float]:
        """The matrix is one of `tiled` and `lanewise`."""
        opening, self.opening, coefficients = self.opening, False, np.ascontiguousarray(coefficients)
        return _extend(tiled, lanewise, self.vectors, (self.count, self.lag, self.ring), coefficients, opening)


@kernel
def _begin(shares: np.ndarray, vectors: np.ndarray) -> None:
    """The first of `vectors` becomes zeros, and those after the second become it times each of `shares`."""
    span = vectors.shape[1] * vectors.shape[2]
    for place in range(0, span, LANES):
        store(vectors, place, splat(0.0, _VECTOR))
    for own in range(len(shares)):
        share = splat(shares[own], _VECTOR)
        for place in range(span, 2 * span, LANES):
            store(vectors, (1 + own) * span + place, share * load(vectors, place, _VECTOR))


@kernel
def _extend(
    tiled: Any, lanewise: Any, vectors: np.ndarray, shape: tuple[int, int, int], coefficients: np.ndarray, opening: bool
) -> tuple[float, float]:
    """T_(k+1) = 2X·T_k − T_(k−1), except that T_1 = X·T_0 in an `opening` call.

    A few products run together as a wave, each a lag behind the last, so that they share the cache.
    """
    for first in range(0, coefficients.shape[1], _LONG_RING):
        _run_wave(tiled, lanewise, vectors, shape, coefficients, first, opening)
    (count, _, ring), (_, columns, size) = shape, vectors.shape
    rest = 0.0
    for column in range(1, columns):
        rest += _norm(vectors[ring - 1], column * size, column * size + count * LANES)
    return _norm(vectors[ring - 1], 0, count * LANES), rest


@inlined
def _run_wave(
    tiled: Any, lanewise: Any, vectors: np.ndarray, shape: Any, coefficients: np.ndarray, leader: int, opening: bool
) -> None:
    (count, lag, ring), (_, columns, size) = shape, vectors.shape
    terms = min(coefficients.shape[1] - leader, _LONG_RING)
    for front in range(0, count + (terms - 1) * lag, lag):
        for behind in range(terms):
            k, first, last = leader + behind, max(front - behind * lag, 0), min(front - (behind - 1) * lag, count)
            new, current, old = vectors[k % ring], vectors[(k - 1) % ring], vectors[(k - 2) % ring]
            if tiled is not None:
                multiply_tiles((tiled, new, current, old, first, last))
            if lanewise is not None:
                multiply_lanes((lanewise, new, current, old, first, last))
            for column in range(0, columns * size, size):
                start, end = column + first * LANES, column + last * LANES
                for place in range(start, end if opening and k == 0 else start, LANES):
                    store(vectors, place, splat(0.5, _VECTOR) * load(vectors, place, _VECTOR))
                if k % ring < ring - 1:
                    continue
                if ring == _SHORT_RING:
                    _add_terms(vectors, _SHORT_RING, coefficients, k, start, end)
                else:
                    _add_terms(vectors, _LONG_RING, coefficients, k, start, end)


@inlined
def _norm(vector: np.ndarray, start: int, end: int) -> float:
    sizes = splat(0.0, _VECTOR)
    for place in range(start, end, LANES):
        sizes = sizes + magnitude(load(vector, place, _VECTOR))
    return lane_sum(sizes)


@inlined
def _add_terms(vectors: np.ndarray, ring: int, coefficients: np.ndarray, last: int, start: int, end: int) -> None:
    """Add the ring, whose `last` term has just been computed, to each sum from `start` up to `end`."""
    span, terms = vectors.shape[1] * vectors.shape[2], local(_VECTOR)
    for place in range(start, end, LANES):
        for i in range(ring):
            store(terms, i * LANES, load(vectors, i * span + place, _VECTOR))
        own = 0
        while own < len(coefficients):
            total, shares = (
                load(vectors, (ring + own) * span + place, _VECTOR),
                own * coefficients.shape[1] + last + 1 - ring,
            )
            for i in range(ring):
                total = fma(splat(at(coefficients, shares + i), _VECTOR), load(terms, i * LANES, _VECTOR), total)
            store(vectors, (ring + own) * span + place, total)
            own = opaque(own + 1)
