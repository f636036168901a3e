"""The generator's pattern, by rows."""

from typing import NamedTuple, Self

import numpy as np

from hpc.jit import kernel
from hpc.simd import Width, at, fma, load, load_shared, splat, store
from hpc.space import SILENT, StateSpace
from hpc.space.search import find_origins


class Flows(NamedTuple):
    """The flows at each state x: entries `starts[2x]` on leave it, and entries `starts[2x + 1]` on enter it.

    Each entry has a source state and a term; within each part, terms ascend. `band` is the furthest that
    a flow reaches from the diagonal.
    """

    starts: np.ndarray
    sources: np.ndarray
    terms: np.ndarray
    band: int

    @classmethod
    def of(cls, space: StateSpace) -> Self:
        origins, _, band = find_origins(space.targets, 0, 0)
        starts, sources, terms = _collect(space.targets, origins, space.network.term_reactions)
        return cls(starts, sources, terms, band)


@kernel
def _collect(
    targets: np.ndarray, origins: np.ndarray, term_reactions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    states = len(targets)
    starts = np.empty(2 * states + 1, np.int64)
    sources = np.empty(2 * states * len(term_reactions) + 1, np.int32)
    terms = np.empty(len(sources), np.int32)
    entry = 0
    # Every candidate is written and the cursor moves only past real ones, which spares the branches.
    for state in range(states):
        starts[2 * state] = entry
        for term in range(len(term_reactions)):
            sources[entry], terms[entry] = state, term
            entry += targets[state, term_reactions[term]] != SILENT
        starts[2 * state + 1] = entry
        for term in range(len(term_reactions)):
            sources[entry], terms[entry] = origins[state, term_reactions[term]], term
            entry += sources[entry] >= 0
    starts[2 * states] = entry
    return starts, sources[:entry], terms[:entry]


@kernel
def apply_flows(
    starts: np.ndarray,
    sources: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    block: np.ndarray,
    lanes: Width,
) -> np.ndarray:
    """G·block."""
    result = np.zeros(block.shape)
    size = block.shape[2]
    stride = block.shape[1] * size
    for state in range(len(block)):
        for entry in range(at(starts, 2 * state), at(starts, 2 * state + 2)):
            source, term = at(sources, entry), at(terms, entry)
            sign = splat(-1.0 if source == state else 1.0, lanes)
            for first in range(0, size, len(lanes)):
                into, out_of, own = state * stride + first, source * stride + first, term * stride + first
                factor = sign * load_shared(factors, source * factors.shape[1] + term, first, lanes)
                rate, flux = factor * load(weights, own, lanes), factor * load(block, out_of, lanes)
                store(result, into, fma(rate, load(block, out_of, lanes), load(result, into, lanes)))
                for column in range(size, stride, size):
                    total = fma(rate, load(block, out_of + column, lanes), load(result, into + column, lanes))
                    store(result, into + column, fma(flux, load(weights, own + column, lanes), total))
    return result
