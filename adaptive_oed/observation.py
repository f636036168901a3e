"""The law of what an assay reads, given the solver's law of the true counts."""

import math
from functools import lru_cache

import numpy as np
from scipy import sparse, special

from adaptive_oed.model import Model
from hpc.errors import SolveError, TooLargeError
from hpc.snapshot import Marginal, Snapshot

MOST_GRID_VALUES = 200_000_000
# A binomial law is cut this many standard deviations, plus as many counts, from its mean.
_WINDOW = 10


def observe(model: Model, assay: str, snapshot: Snapshot, parameters: np.ndarray) -> Marginal:
    """This rank's share of the readings' law and its sensitivities, one lane for each of `parameters`."""
    outcomes, block = snapshot.marginal(model.observed[assay])
    true = Marginal(outcomes, np.ascontiguousarray(block[:, :, : len(parameters)]))
    if assay not in model.efficiencies:
        return true
    efficiencies = model.efficiencies[assay].over_times(parameters, np.zeros(1))[0]
    for efficiency in efficiencies[0]:
        if not 0 < efficiency <= 1:
            raise SolveError(f"assays.{assay}.noise.efficiency is {efficiency:g}, but must lie in (0, 1]")
    group = snapshot.space.group
    read = _thin(true.gathered(group), efficiencies)
    return Marginal(*(np.array_split(part, group.size)[group.rank] for part in read))


def _thin(true: Marginal, efficiencies: np.ndarray) -> Marginal:
    """Detect each molecule of each quantity with the chance ε; `efficiencies` is (ε and its derivatives, lane).

    The thinned law q obeys ∂q(y)/∂ε = (y·q(y) − (y + 1)·q(y + 1))/ε along each quantity.
    """
    shape = (true.outcomes.max(axis=0) + 1).tolist()
    if math.prod(shape) * efficiencies.size > MOST_GRID_VALUES:
        raise TooLargeError(f"noise cannot be applied to a grid of {' × '.join(map(str, shape))} readings")
    read = np.empty((math.prod(shape), *efficiencies.shape))
    for lane, (efficiency, *derivatives) in enumerate(efficiencies.T):
        grid = np.zeros((*shape, len(efficiencies)))
        grid[tuple(true.outcomes.T)] = true.block[:, :, lane]
        for axis, size in enumerate(shape):
            moved = np.moveaxis(grid, axis, 0)
            matrix = _binomial_matrix(1 << (size - 1).bit_length(), efficiency)[:size, :size]
            grid = np.moveaxis((matrix @ moved.reshape(size, -1)).reshape(moved.shape), 0, axis)
        if any(derivatives):
            for axis, counts in enumerate(np.indices(shape, sparse=True)):
                change = -np.diff(counts * grid[..., 0], axis=axis, append=0) / efficiency
                grid[..., 1:] += change[..., None] * derivatives
        read[:, :, lane] = grid.reshape(len(read), -1)
    return Marginal(np.indices(shape).reshape(len(shape), -1).T, read)


@lru_cache(maxsize=32)
def _binomial_matrix(size: int, efficiency: float) -> sparse.csc_array:
    """P(read y | true x) at [y, x]."""
    counts = np.arange(size)
    reach = _WINDOW * (1 + np.sqrt(counts * efficiency * (1 - efficiency)))
    first = np.maximum(counts * efficiency - reach, 0).astype(np.int64)
    lengths = np.minimum(counts * efficiency + reach, counts).astype(np.int64) - first + 1
    starts = np.concatenate([[0], np.cumsum(lengths)])
    true = np.repeat(counts, lengths)
    read = np.arange(starts[-1]) + (first - starts[:-1])[true]
    found = special.xlogy(counts, efficiency) - special.gammaln(counts + 1)
    missed = special.xlog1py(counts, -efficiency) - special.gammaln(counts + 1)
    chances = np.exp(special.gammaln(counts + 1)[true] + found[read] + missed[true - read])
    return sparse.csc_array((chances, read, starts), (size, size))
