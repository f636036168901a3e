"""Finds a stationary law with products alone, for spaces too thick to factorise.

The law is the fixed point of a step in time. Anderson's (1965) extrapolation from the last few steps removes the
slow modes, such as a rare switch, that steps alone would take too long over.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from hpc.accuracy import TIGHTEST, Accuracy
from hpc.group import Group
from hpc.methods import Lessons
from hpc.methods.expansion import Expansion, Swelled
from hpc.norms import Measure
from hpc.rates import Rates
from hpc.workspace import Workspace

# A step first spans this many of the fastest jumps. It grows this much whenever the steps remembered have not sufficed.
FIRST_REACH, GROWTH, REMEMBERED = 300.0, 3.0, 12
# A slow mode hardly shows in one step, so a step's change must fall to this share of the tolerance.
STILL = 1e-6
# A series must keep this share of the cells in the space, or what is left would be its own error.
LEAST_KEPT = 1e-3
# The negative probability that an extrapolation may have, as a share of a step's change.
NEGATIVE = 0.1
# Sensitivities with less information than this may be rounding, as where an unknown only sets the pace.
NO_INFORMATION = 1e-14
_WHOLE = np.ones(1)
# Whether a search may end early, given its block, an estimate of that block's error, and what a step loses.
Done = Callable[[np.ndarray, float, float], bool]


def normalised(block: np.ndarray, group: Group) -> np.ndarray:
    """The law given that a cell is still in the space, with its sensitivities."""
    block = block / group.sum(block[:, 0].sum(axis=0))
    block[:, 1:] -= block[:, :1] * group.sum(block[:, 1:].sum(axis=0))
    return block


def distance(found: Measure) -> float:
    """The error that was `found`, in the lane where it is largest, less that of sensitivities that are rounding."""
    share = found.trace / (found.trace + NO_INFORMATION)
    return float((found.plain_error + share * (found.error - found.plain_error)).max())


class March:
    """For one lane under steady `rates`, within about `most` products. Collective."""

    def __init__(self, work: Workspace, rates: Rates, tolerance: float, most: float) -> None:
        self.work, self.rates, self.tolerance, self.most = work, rates, tolerance, most
        self.expansion = Expansion(work.engine, Accuracy(tolerance, 0.01 * tolerance), Lessons())
        self.piece = self.size = FIRST_REACH / work.fastest(rates)

    def __call__(self, block: np.ndarray, done: Done) -> np.ndarray | None:
        """The law that `block` tends to, or the first that is `done`; or None once the products are spent."""
        work, group, self.expansion.products = self.work, self.work.group, 0
        while True:
            history = _History(group)
            for _ in range(REMEMBERED):
                if self.expansion.products > self.most:
                    return None
                image, lost = self._step(block)
                change = image - block
                change[:, 1:] /= max(float(work.held.trace[0]), 1) ** 0.5
                moved, leap = group.sum(np.abs(change).sum()), history.extrapolate(image, change)
                left = distance(work.measure(image, leap - block))
                still = moved <= max(STILL * self.tolerance, TIGHTEST)
                if done(image, left, lost) or (still and left <= 0.01 * self.tolerance):
                    return image
                # Every eigenvector is a fixed point, but only the law is positive.
                block = leap if -group.sum(np.minimum(leap[:, 0], 0).sum()) <= NEGATIVE * min(moved, 0.1) else image
            # What is left is rounding.
            if still and left <= self.tolerance:
                return image
            self.size *= GROWTH

    def _step(self, block: np.ndarray) -> tuple[np.ndarray, float]:
        """Also returns the probability that was lost."""
        expansion, group, left, stayed = self.expansion, self.work.group, self.size, 1.0
        while left > 0:
            size, expansion.longest = left / np.ceil(left / self.piece - 1e-9), np.inf
            kept = 0.0
            with suppress(Swelled):
                expansion.exact(self.rates, size, block, _WHOLE)
                (image,) = expansion.series.results()
                kept = group.sum(image[:, 0].sum())
            if abs(kept) < LEAST_KEPT:
                self.piece = size / 2
                continue
            block, left, stayed = normalised(image, group), left - size, stayed * kept
            self.piece = min(max(self.piece, GROWTH * size if kept > 0.5 else 0), expansion.longest)
        return block, 1 - stayed


class _History:
    """Differences between steps: of their changes, made orthonormal, and of their images, combined alike."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self.pairs: list[tuple[np.ndarray, np.ndarray]] = []
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def extrapolate(self, image: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The combination of all images so far whose change is least."""
        if self.last:
            rest, moved = self._reduce(change - self.last[0], image - self.last[1])
            if norm := self.group.sum(np.vdot(rest, rest)) ** 0.5:
                self.pairs.append((rest / norm, moved / norm))
        self.last = change, image
        return self._reduce(change.copy(), image.copy())[1]

    def _reduce(self, change: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for direction, moved in self.pairs:
            share = self.group.sum(np.vdot(direction, change))
            change -= share * direction
            image -= share * moved
        return change, image
