"""An L-stable implicit Runge–Kutta method, for generators that are cheap to factorise.

The tableau is ESDIRK4(3)6L[2]SA of Kennedy and Carpenter (2003): order 4, stage order 2,
an explicit first stage, and an embedded solution of order 3.
"""

import numpy as np

from hpc.engine import Engine
from hpc.methods import RatesAt, Trial
from hpc.rates import Rates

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
# The last stage and the next slope change places with y and its slope.
_ACCEPTED = np.array([6, 8, 2, 3, 4, 5, 0, 7, 1])


class Implicit:
    costly = False
    first_reach = 10.0
    growth = 5.0

    def __init__(self, engine: Engine, block: np.ndarray, precision: float) -> None:
        self.engine, self.group = engine, engine.space.group
        self.stages = engine.stages(STAGES + 3)
        # Where y, its slope, the five stages, the error and the next slope are kept.
        self.slots = np.arange(STAGES + 3)
        self.block = self.stages.blocks[0]
        self.block[:] = block
        # The stored slope is y′ times this, or is stale where this is None.
        self.slope_scale: float | None = None
        self.factorised: tuple[Rates, float] | None = None

    def restart(self) -> None:
        self.slope_scale = None

    def attempt(self, rates_at: RatesAt, size: float, marks: np.ndarray) -> Trial:
        stages, slots = self.stages, self.slots
        rates = rates_at(NODES)
        if self.slope_scale is None:
            stages.blocks[slots[1]] = self.engine.apply(rates[0], self.block)
            self.slope_scale, self.factorised = 1.0, None
        self.size, rows = size, _COMBINATIONS.copy()
        rows[:, 1] *= size / self.slope_scale
        for stage in range(1, STAGES):
            held = self.factorised
            if not held or held[1] != size or self.group.max(not held[0].equals(rates[stage])):
                stages.factorise(rates[stage], size * DIAGONAL)
                self.factorised = rates[stage], size
            stages.solve(slots[stage + 1], slots, rows[stage - 1, : stage + 1])
        stages.combine(slots[-2:], slots, rows[-2:])
        return Trial(stages.blocks[slots[STAGES]], stages.blocks[slots[-2]], rates[-1])

    def accept(self) -> None:
        self.slots, self.slope_scale = self.slots[_ACCEPTED], self.size
        self.block = self.stages.blocks[self.slots[0]]
