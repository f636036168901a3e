"""Implicit steps, for generators that are cheap to factorise. Steady rates take `hpc.methods.rational`.

Changing rates take the L-stable Runge–Kutta tableau ESDIRK4(3)6L[2]SA of Kennedy and Carpenter (2003):
order 4, stage order 2, an explicit first stage, and an embedded solution of order 3.
"""

import numpy as np

from hpc.accuracy import Accuracy
from hpc.engine import Engine
from hpc.methods import RatesAt, Trial, rational
from hpc.rates import Rates, variation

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


def _combinations() -> np.ndarray:
    """Rows that give each stage's right-hand side, the error, and h·y′ at the end of the step.

    They act on (y, h·y′, Y₂, ..., Y₆), so that no stage's slope need be stored.
    """
    basis = np.eye(STAGES + 1)
    slopes, sides = [basis[1]], []
    for stage in range(1, STAGES):
        sides.append(basis[0] + TABLEAU[stage, :stage] @ slopes)
        slopes.append((basis[stage + 1] - sides[-1]) / DIAGONAL)
    return np.array([*sides, UNDERSTATEMENT * (TABLEAU[-1] - EMBEDDED) @ slopes, slopes[-1]])


_COMBINATIONS = _combinations()
# The order of the slots once a step is accepted: its result, and any slope, take the place of y and y′.
_AFTER_STAGES = np.array([6, 8, 2, 3, 4, 5, 0, 7, 1, 9])
_AFTER_RATIONAL = np.array([1, 0, 2, 3, 4, 5, 6, 7, 8, 9])
# Rates count as steady if they change by this share of the error allowed.
STEADY = 0.01
# The rational step's large coefficients magnify rounding, which hides smaller errors and losses than this.
RATIONAL_FLOOR = 1e-9


class Implicit:
    costly = False
    first_reach = 100.0
    growth = 8.0

    def __init__(self, engine: Engine, block: np.ndarray, accuracy: Accuracy) -> None:
        self.engine, self.group, self.accuracy = engine, engine.space.group, accuracy
        self.stages = engine.stages(rational.SLOTS)
        # Where y, its slope, the five stages, the error and the next slope are kept.
        self.slots = np.arange(rational.SLOTS)
        self.block = self.stages.blocks[0]
        self.block[:] = block
        # The stored slope is y′ times this, or is stale where this is None.
        self.slope_scale: float | None = None
        self.outcome: tuple[np.ndarray, float | None]

    def restart(self) -> None:
        self.slope_scale = None

    def attempt(self, rates_at: RatesAt, size: float, marks: np.ndarray) -> Trial:
        rates = rates_at(NODES)
        steady = self.group.max(variation(rates)) <= STEADY * self.accuracy.step
        if steady and min(self.accuracy.step, self.accuracy.loss) >= RATIONAL_FLOOR:
            self.stages.factorise(rates[1], size / rational.POLE)
            rational.step(self.stages, self.slots)
            self.slope_scale, self.outcome = None, (_AFTER_RATIONAL, None)
            (result, error), response = self.slots[1:3], 1.7
        else:
            self._run_stages(rates, size)
            self.outcome = _AFTER_STAGES, size
            (result, error), response = self.slots[STAGES : STAGES + 2], 3.0
        return Trial(self.stages.blocks[result], self.stages.blocks[error], rates[-1], response=response)

    def _run_stages(self, rates: list[Rates], size: float) -> None:
        stages, slots, rows = self.stages, self.slots, _COMBINATIONS.copy()
        if self.slope_scale is None:
            stages.blocks[slots[1]], self.slope_scale = self.engine.apply(rates[0], self.block), 1.0
        rows[:, 1] *= size / self.slope_scale
        for stage in range(1, STAGES):
            stages.factorise(rates[stage], size * DIAGONAL)
            stages.solve(slots[stage + 1], slots, rows[stage - 1, : stage + 1])
        stages.combine(slots[STAGES + 1 : STAGES + 3], slots, rows[-2:])

    def accept(self) -> None:
        order, self.slope_scale = self.outcome
        self.slots = self.slots[order]
        self.block = self.stages.blocks[self.slots[0]]
