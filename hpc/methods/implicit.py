"""Implicit steps, for generators that are cheap to factorise. Steady rates take `hpc.methods.rational`.

Changing rates take the L-stable Runge–Kutta tableau ESDIRK4(3)6L[2]SA of Kennedy and Carpenter (2003):
order 4, stage order 2, an explicit first stage, and an embedded solution of order 3.
"""

import numpy as np

from hpc.accuracy import Accuracy
from hpc.engine import UNSOLVED, Engine, Recipe
from hpc.methods import Lessons, RatesAt, Trial, rational
from hpc.rates import Rates, unresolved, variation

DIAGONAL = 1 / 4
TABLEAU = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 4, 1 / 4, 0, 0, 0, 0],
        [8611 / 62500, -1743 / 31250, 1 / 4, 0, 0, 0],
        [5012029 / 34652500, -654441 / 2922500, 174375 / 388108, 1 / 4, 0, 0],
        [15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912, 1 / 4, 0],
        [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211, 1 / 4],
    ]
)
EMBEDDED = np.array(
    [4586570599 / 29645900160, 0, 178811875 / 945068544, 814220225 / 1159782912, -3700637 / 11593932, 61727 / 225920]
)
NODES = TABLEAU.sum(axis=1)
STAGES = len(NODES)
# The embedded solution is so close that on y′ = −y, at a step near 1, their gap is this many times too small.
UNDERSTATEMENT = 2.5
# It is up to this much too small again for a rate that sets in at the last node, as on the way into a pulse.
# Onsets under this share of the rate's change are ignored.
ONSET_UNDERSTATEMENT, LEAST_ONSET = 5.0, 0.05
# The last node's value, less that of the polynomial through the others.
_LAST_RESIDUAL = 1 / np.prod(NODES[:, None] - NODES + np.eye(STAGES), axis=1)
_LAST_RESIDUAL /= _LAST_RESIDUAL[-1]


# The slots: y and its slope, what a step makes of them, its error, and scratch.
_Y, _SLOPE, _NEXT_Y, _NEXT_SLOPE, _ERROR, _KEPT = range(6)
_SCRATCH = range(_KEPT, _KEPT + 6)


def _runge_kutta() -> Recipe:
    """Each stage, the error, and h·y′ at the end of the step, from (y, h·y′, Y₂, ..., Y₆): no other slope is stored."""
    basis, slots = np.eye(STAGES + 1), [_Y, _SLOPE, *_SCRATCH[: STAGES - 2], _NEXT_Y]
    slopes, lines = [basis[1]], []
    for stage in range(1, STAGES):
        side = basis[0] + TABLEAU[stage, :stage] @ slopes
        slopes.append((basis[stage + 1] - side) / DIAGONAL)
        lines.append((slots[stage + 1], stage, slots[: stage + 1], side[: stage + 1]))
    error = UNDERSTATEMENT * (TABLEAU[-1] - EMBEDDED) @ slopes
    return Recipe.of([*lines, (_ERROR, UNSOLVED, slots, error), (_NEXT_SLOPE, UNSOLVED, slots, slopes[-1])])


_RUNGE_KUTTA, _RATIONAL = _runge_kutta(), rational.recipe(_Y, _NEXT_Y, _ERROR, _SCRATCH)
_STEADY_RUNGE_KUTTA = Recipe(_RUNGE_KUTTA.lines.copy(), _RUNGE_KUTTA.shares)
_STEADY_RUNGE_KUTTA.lines[: STAGES - 1, 1] = 0
# Close outputs keep steps short. After one with under this share of its tolerance, the next takes half the solves.
EASY_RATIONAL, EASY_RUNGE_KUTTA = 1e-3, 0.05
_ACCEPTED = np.array([_NEXT_Y, _NEXT_SLOPE, _Y, _SLOPE, _ERROR, *_SCRATCH])
# As shares of the error allowed: the change in rates that counts as steady, and what rounding may take.
STEADY, ROUNDING_SHARE = 0.01, 0.1
# The rational step's large coefficients magnify rounding, which hides smaller errors and losses than this.
RATIONAL_FLOOR = 1e-9


class Implicit:
    costly = False
    first_reach = 1e4
    growth = 100.0

    def __init__(self, engine: Engine, block: np.ndarray, accuracy: Accuracy, lessons: Lessons) -> None:
        self.engine, self.group, self.accuracy = engine, engine.space.group, accuracy
        self.stages = engine.stages(_KEPT, len(_SCRATCH), ROUNDING_SHARE * accuracy.step)
        self.slots, self.block = np.arange(len(_ACCEPTED)), self.stages.blocks[_Y]
        self.block[:] = block
        # The stored slope is y′ times this, or is stale where this is None; and the same for the last trial's.
        self.slope_scale: float | None = None
        self.next_slope_scale: float | None = None
        # The last trial's size, and the size up to which steady rates may take the cheaper Runge–Kutta step.
        self.size = self.easy_size = 0.0

    def restart(self) -> None:
        self.slope_scale, self.easy_size = None, 0.0

    def attempt(self, rates_at: RatesAt, size: float, marks: np.ndarray, pieces: int = 1) -> Trial:
        rates = rates_at(NODES)
        tolerance = STEADY * self.accuracy.step
        steady = self.group.max(variation(rates)) <= tolerance
        easy, self.size, self.easy_size = size <= self.easy_size, size, 0.0
        if steady and not easy and min(self.accuracy.step, self.accuracy.loss) >= RATIONAL_FLOOR:
            self._rational(rates[1:2], size, pieces)
            self.next_slope_scale, response = None, 1.7 if pieces == 1 else 2.5
        else:
            self._runge_kutta(_STEADY_RUNGE_KUTTA if steady else _RUNGE_KUTTA, rates[1:2] if steady else rates, size)
            self.next_slope_scale, response = size, 3.0
            if not steady and (share := self.group.max(unresolved(rates, _LAST_RESIDUAL, tolerance))) > LEAST_ONSET:
                self.stages.blocks[self.slots[_ERROR]] *= 1 + ONSET_UNDERSTATEMENT * share
        block, error = (self.stages.blocks[self.slots[slot]] for slot in (_NEXT_Y, _ERROR))
        return Trial(block, error, rates[-1], response=response, divisible=self.next_slope_scale is None)

    def _rational(self, rates: list[Rates], size: float, pieces: int) -> None:
        """Functions of one generator commute, so each piece leaves the same error at the end as the last does.

        That is far less than the first piece's own if a transient has died away since.
        """
        slots = self.slots.copy()
        for left in range(pieces - 1, -1, -1):
            slots[_NEXT_Y] = self.slots[_NEXT_SLOPE if left % 2 else _NEXT_Y]
            self.stages.run(_RATIONAL, slots, rates, size / pieces / rational.POLE)
            slots[_Y] = slots[_NEXT_Y]
        if pieces > 1:
            self.stages.blocks[slots[_ERROR]] *= pieces

    def _runge_kutta(self, recipe: Recipe, rates: list[Rates], size: float) -> None:
        if self.slope_scale is None:
            self.stages.blocks[self.slots[_SLOPE]], self.slope_scale = self.engine.apply(rates[0], self.block), 1.0
        shares = recipe.shares.copy()
        shares[:, 1] *= size / self.slope_scale
        self.stages.run(
            Recipe(recipe.lines, shares, _ERROR, 1.01 * self.accuracy.step), self.slots, rates, size * DIAGONAL
        )

    def accept(self, error: float) -> None:
        if error < (EASY_RATIONAL if self.next_slope_scale is None else EASY_RUNGE_KUTTA):
            self.easy_size = 1.01 * self.size
        self.slots, self.slope_scale = self.slots[_ACCEPTED], self.next_slope_scale
        self.block = self.stages.blocks[self.slots[_Y]]
