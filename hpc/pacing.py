"""Decides when a solve rebuilds its state space, and with how much room to move."""

import math

from hpc.methods import Trial
from hpc.norms import Measure
from hpc.rates import Rates
from hpc.stops import Stop
from hpc.workspace import Workspace

# As shares of a step's allowance: the loss that calls for more room, and the loss that shows too much room.
WARNING_LOSS, CALM_LOSS = 0.2, 0.01
# A space is rebuilt once its core has shrunk to this share.
SHRUNK = 0.7
# Cheap steps on so few states cost less than looking for any to drop. On more, time grows this much between looks.
SMALL_SPACE, LOOK_AGAIN = 400, 1.4
# Cheap steps simply run into the margin, which then grows by this share of its use and of the width. Without
# sensitivities a rebuild weighs more against them, so the share of the width is larger.
CHEAP_GAIN, CHEAP_ROOM, PLAIN_ROOM = 0.2, 0.06, 0.18
# On a small space a rebuild costs more than a costly step, so it gets more room: about these states, and this share
# of its width at most.
SPARE_STATES, MOST_ROOM = 120, 0.6
LEAST_PACE, MOST_PACE = 0.4, 1.5


class Pacer:
    """Where steps are costly, it predicts the distribution's next move, so that few of them fail. Collective."""

    def __init__(self, work: Workspace) -> None:
        self.work, self.costly = work, work.method.costly
        self.time = self.built_at = self.looked_at = self.smooth_since = 0.0
        # How much of its last movement the distribution is expected to repeat; tuned by the losses seen.
        self.pace = 1.0
        self.pressed = self.arrived = False
        self.cheap_room = PLAIN_ROOM if work.network.columns == 1 else CHEAP_ROOM
        # The search for a stationary law leaves a margin that no movement called for.
        self.oversized = work.network.stationary
        self.rates: Rates | None = None

    def record(self, rates: Rates, loss: float) -> None:
        """Note a step that succeeded, having lost this share of its allowance."""
        self.rates, self.pressed = rates, loss > WARNING_LOSS
        if loss < CALM_LOSS:
            self.pace = max(0.85 * self.pace, LEAST_PACE)

    def arrive(self, stop: Stop) -> None:
        self.arrived = True
        if not stop.smooth:
            self.smooth_since = stop.time

    def review(self, time: float, size: float) -> float:
        """Rebuild if a step of `size` is likely to leave the space, or much lies idle. Returns the longest step."""
        work, projection, longest = self.work, self.work.projection, math.inf
        idle = self.arrived and work.space.total > SMALL_SPACE and time > LOOK_AGAIN * self.looked_at
        worthwhile = self.costly or self.pressed or idle
        self.time, self.arrived = time, False
        if not (self.rates and worthwhile):
            return longest
        core, self.looked_at = work.core(work.method.block, work.held, self.rates, size), time
        due, gain, room = self.pressed or core.size < SHRUNK * projection.core_size, CHEAP_GAIN, self.cheap_room
        due, self.oversized = due or (self.oversized and 2 * core.size < work.space.total), False
        if self.costly:
            # A spreading front slows down, roughly as the root of the time since the last kink.
            elapsed = time - self.built_at
            age = max(time - self.smooth_since, elapsed)
            gain = self.pace * (math.sqrt(age + size) - math.sqrt(age)) / (math.sqrt(age) - math.sqrt(age - elapsed))
            if gain > (affordable := projection.affordable_gain(core)):
                longest, gain = size * affordable / gain, affordable
            due, room = due or projection.outgrows(core, gain), self._spare_room()
        if due:
            projection.follow(core, gain, room)
            self._rebuild()
        return longest

    def widen(self, trial: Trial, found: Measure, size: float, loss: float, failures: int) -> None:
        """Make room for a step that lost `loss` times its allowance, after `failures` earlier tries."""
        assert trial.block is not None
        work, self.pace = self.work, min(1.4 * self.pace, MOST_PACE)
        core = work.core(work.method.block, work.held, trial.rates, size)
        reached = work.core(trial.block, found, trial.rates, size, 0.1**failures)
        # A tail falls by about one e-fold over that share of the width.
        room = self._spare_room() if self.costly else self.cheap_room * math.log(min(loss / WARNING_LOSS, 1e6))
        work.projection.widen(core, reached, CHEAP_GAIN, room, failures)
        self._rebuild()

    def _spare_room(self) -> float:
        return min(SPARE_STATES / self.work.space.total, MOST_ROOM)

    def _rebuild(self) -> None:
        self.built_at, self.rates = self.time, None
        self.work.rebuild()
