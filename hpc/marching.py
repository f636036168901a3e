"""Finds a stationary law with products alone, for spaces too thick to factorise.

The law is the fixed point of a step in time. Anderson's (1965) extrapolation from the last few steps removes the
slow modes, such as a rare switch, that steps alone would take too long over.
"""

from collections.abc import Callable

import numpy as np

from hpc.accuracy import TIGHTEST, Accuracy
from hpc.group import Group
from hpc.methods import Lessons
from hpc.methods.expansion import Expansion, Swelled
from hpc.rates import Rates
from hpc.workspace import Workspace

# A step first spans this many of the fastest jumps. It grows this much whenever the steps remembered have not sufficed.
FIRST_REACH, GROWTH, REMEMBERED, MOST_ROUNDS = 300.0, 3.0, 12, 12
# A slow mode hardly shows in one step, so a step's change must fall to this share of the tolerance.
STILL = 1e-6
_WHOLE = np.ones(1)
# Whether a search may end early, given its block and an estimate of that block's error.
Done = Callable[[np.ndarray, float], bool]


def normalised(block: np.ndarray, group: Group) -> np.ndarray:
    """The law given that a cell is still in the space, with its sensitivities."""
    block = block / group.sum(block[:, 0].sum(axis=0))
    block[:, 1:] -= block[:, :1] * group.sum(block[:, 1:].sum(axis=0))
    return block


class March:
    """For one lane under steady `rates`. Collective."""

    def __init__(self, work: Workspace, rates: Rates, tolerance: float) -> None:
        self.work, self.rates, self.tolerance = work, rates, tolerance
        self.expansion = Expansion(work.engine, Accuracy(tolerance, 0.01 * tolerance), Lessons())
        self.piece = self.size = FIRST_REACH / work.fastest(rates)

    def __call__(self, block: np.ndarray, done: Done) -> tuple[np.ndarray, bool]:
        """The law that `block` tends to, and whether that was reached or the search was `done`."""
        work = self.work
        for _ in range(MOST_ROUNDS):
            history = _History(work.group)
            for _ in range(REMEMBERED):
                image = self._step(block)
                change = image - block
                change[:, 1:] /= max(float(work.held.trace[0]), 1) ** 0.5
                previous, block = block, history.extrapolate(image, change)
                still = work.group.sum(np.abs(change).sum()) <= max(STILL * self.tolerance, TIGHTEST)
                left = work.measure(image, block - previous).error[0]
                if done(image, left) or (still and left <= 0.01 * self.tolerance):
                    return image, True
            # What is left is rounding.
            if still:
                return image, True
            self.size *= GROWTH
        return image, False

    def _step(self, block: np.ndarray) -> np.ndarray:
        expansion, left = self.expansion, self.size
        while left > 0:
            size, expansion.longest = left / np.ceil(left / self.piece - 1e-9), np.inf
            try:
                expansion.exact(self.rates, size, block, _WHOLE)
            except Swelled:
                self.piece = size / 2
                continue
            block, left = normalised(expansion.series.results()[0], self.work.group), left - size
            self.piece = min(max(self.piece, GROWTH * size), expansion.longest)
        return block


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
