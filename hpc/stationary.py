"""The stationary law with its exact sensitivities, and how fast cells relax to it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hpc.engine import implicit_euler
from hpc.errors import SolveError
from hpc.marching import Done, March, distance, normalised
from hpc.rates import Rates
from hpc.workspace import Workspace

# One implicit Euler step spans this many of the fastest jumps; more would drown the last pivot in rounding.
REACH = 1e11
MOST_ITERATIONS = 30
# The gap is sought among this many eigenvalues, those nearest this share of the fastest rate; or without an LU, among
# this many on the right.
MODES, SHIFT, THICK_MODES = 6, 1e-6, 2
# An LU's cost goes with the cube of the states in a cross-section. It is too dear beyond this many, if their square is
# also this many times all states, which it never is for two species and few genes.
THICK, SOLID = 200, 4
# A march may multiply this many values for each unit of that cube, about a fifth of the LU's time, or take this many
# products.
MARCH_EFFORT, LEAST_PRODUCTS = 5, 3000
# A space that loses this much in a step is too small to have a law worth finding.
LEAKY = 0.01


def settle(work: Workspace, time: float) -> None:
    """Replace the block by the stationary law of the rates at `time`. Collective.

    Each iteration is a long step of the whole block, renormalised, so the sensitivities are
    the exact derivatives of the law. The space grows until that no longer changes the result.
    """
    tolerance = min(work.accuracy.step, work.accuracy.loss)

    def outgrown(block: np.ndarray, error: float, lost: float) -> bool:
        """Whether the space will grow in any case, so that a rough law will do."""
        change = distance(work.measure(block, block - work.method.block))
        return change > max(10 * tolerance, 50 * error) or (change > tolerance and lost > LEAKY)

    while True:
        work.group.tick()
        (rates,) = work.laws.at(np.array([time]))
        if not (fastest := work.fastest(rates)):
            return
        relax = _Relaxation(work, rates, tolerance)
        block, converged = relax(work.method.block, outgrown)
        found = work.measure(block, block - work.method.block)
        work.method.block[:], work.held = block, found
        if distance(found) <= tolerance:
            break
        del relax
        core = work.core(block, found, rates, work.horizon, 0.01)
        work.projection.widen(core, core, 0.8 if work.method.costly else 1.5, 0.1, 1)
        work.rebuild()
        work.foresee([0, REACH / fastest].copy, frozen_at=time)

    def agrees(other: np.ndarray, *_: float) -> bool:
        return bool(work.group.sum(np.abs(other[:, 0] - block[:, 0]).sum(axis=0)).max() <= 100 * tolerance)

    # A second start, weighted so that no symmetry of the network can make it agree by accident.
    other = np.zeros_like(block)
    other[:, 0] = (block[:, 0] > 0) * (1.0 + work.space.offset + np.arange(len(block)))[:, None]
    if not (converged and agrees(relax(normalised(other, work.group), agrees)[0])):
        raise SolveError(
            f"the rates {'before' if time < 0 else 'after'} t = 0 have no unique stationary law: where a cell ends "
            "up depends on where it starts. Look for a reaction that cannot be undone"
        )


def _section(work: Workspace) -> float:
    return float(work.space.total / (work.projection.widths.max() + 1))


def _is_thick(work: Workspace) -> bool:
    """Bursts need implicit steps in any case."""
    return work.method.costly and _section(work) > THICK and _section(work) ** 2 > SOLID * work.space.total


class _Relaxation:
    """Finds the law that a block tends to on one space: by a march while that is cheaper, or by an LU."""

    def __init__(self, work: Workspace, rates: Rates, tolerance: float) -> None:
        self.work, self.rates, self.tolerance = work, rates, tolerance
        products = MARCH_EFFORT * _section(work) ** 3 / (work.space.total * work.network.columns)
        self.march = March(work, rates, tolerance, max(products, LEAST_PRODUCTS)) if _is_thick(work) else None

    @cached_property
    def step(self) -> Callable[[np.ndarray], np.ndarray]:
        return implicit_euler(self.work.engine.stages(2), self.rates, REACH / self.work.fastest(self.rates))

    def __call__(self, block: np.ndarray, done: Done) -> tuple[np.ndarray, bool]:
        """Also returns whether the search ended, by converging or by being `done`."""
        if self.march and (law := self.march(block, done)) is not None:
            return law, True
        self.march = None
        for _ in range(MOST_ITERATIONS):
            previous, block = block, normalised(self.step(block), self.work.group)
            error = distance(self.work.measure(block, block - previous))
            if error <= 0.01 * self.tolerance or done(block, error, 0.0):
                return block, True
        return block, False


def relaxation_time(work: Workspace, time: float) -> float:
    """One over the spectral gap of the rates at `time`, in a workspace of one lane. Collective."""
    try:
        settle(work, time)
        (rates,) = work.laws.at(np.array([time]))
        if not (fastest := work.fastest(rates)):
            return 0.0
        shift, count = (None, THICK_MODES) if _is_thick(work) else (SHIFT * fastest, MODES)
        decay_rates = np.sort(-work.engine.eigenvalues(rates, shift, count).real)
        return float(1 / decay_rates[1])
    finally:
        work.close()
