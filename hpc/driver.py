"""Advances a solve through time. It owns step control, when the state space changes, kinks and jumps."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from hpc.errors import AccuracyError
from hpc.methods import Trial
from hpc.norms import Measure
from hpc.rates import Rates
from hpc.snapshot import Snapshot
from hpc.stationary import settle
from hpc.stops import SAME_TIME, Stop, find_stops
from hpc.workspace import Workspace

# As shares of a step's allowance: the loss that calls for more room, and the loss that shows too much.
WARNING_LOSS, CALM_LOSS = 0.2, 0.01
# A space is rebuilt once its core has shrunk to this share.
SHRUNK = 0.7
# Cheap steps simply run into the margin, which then grows by this share of its use and of the width.
CHEAP_GAIN, CHEAP_ROOM = 0.3, 0.06
# While information fades, relative errors add up rather than die out, so each e-fold counts this much more.
FADING = 2.0
MOST_FAILURES = 24


class Driver:
    """One solve in `work`, with output at the sorted `times`. Collective."""

    def __init__(self, work: Workspace, times: np.ndarray) -> None:
        self.work, self.times = work, times
        # The laws are read this far inside an interval, so that a jump at its end falls on the proper side.
        self.inset = SAME_TIME * work.horizon
        self.time = self.built_at = self.smooth_since = 0.0
        self.step_error = np.zeros(len(work.parameters))
        # How much of its last movement the distribution is expected to repeat; tuned by the losses seen.
        self.pace = 1.0
        self.pressed = False

    def run(self) -> Iterator[Snapshot]:
        work = self.work
        try:
            if work.network.stationary:
                settle(work, -self.inset)
            (self.rates,) = work.laws.at(np.array([self.inset]))
            self.size = work.method.first_reach / max(work.fastest(self.rates), 1 / work.horizon)
            for stop in find_stops(work.network, work.parameters, self.times, work.horizon):
                self._advance(stop.time)
                for _ in stop.outputs:
                    yield work.snapshot(max(self.time - self.inset, self.inset), self.step_error)
                self._cross(stop)
        finally:
            work.close()

    def _advance(self, end: float) -> None:
        """Step to `end`, over an interval on which the laws are smooth."""
        work, bounds = self.work, (self.time + self.inset, end - self.inset)
        failures, review = 0, self.time > self.built_at
        while self.time < end:
            work.group.tick()
            if self.size < 1e-3 * self.inset or failures > MOST_FAILURES:
                raise AccuracyError(f"no step from t = {self.time:.6g} meets the tolerance")
            if review:
                self._review_space(self._even_step(end))
                review = False
            size = self._even_step(end)
            trial = work.method.attempt(partial(self._rates_within, bounds, size), size)
            if trial.block is None:
                self.size = trial.longest
                continue
            found = work.measure(trial.block, trial.error)
            errors = found.error * (1 + FADING * np.log(np.maximum(work.held.trace / found.trace, 1)))
            error = float(errors.max()) / work.accuracy.step
            change = 0.9 * (error + 1e-10) ** -0.25
            if not error <= 1:
                self.size = size * (change if change > 0.1 else 0.1)
                continue
            if (loss := work.loss(found, size)) > 1:
                self._widen_space(trial, found, size, failures)
                failures += 1
                continue

            work.method.accept()
            self.time = end if size == end - self.time else self.time + size
            work.held, self.rates, failures = found, trial.rates, 0
            self.step_error = np.maximum(self.step_error, errors)
            self.size = min(size * change, max(size * work.method.growth, self.size), trial.longest)
            self.pressed = loss > WARNING_LOSS
            review = self.pressed or work.method.costly
            if work.method.costly and loss < CALM_LOSS:
                self.pace = max(0.85 * self.pace, 0.4)

    def _even_step(self, end: float) -> float:
        return (end - self.time) / max(math.ceil((end - self.time) / self.size - 1e-9), 1)

    def _rates_within(self, bounds: tuple[float, float], size: float, fractions: np.ndarray) -> list[Rates]:
        return self.work.laws.at(np.minimum(np.maximum(self.time + size * fractions, bounds[0]), bounds[1]))

    def _review_space(self, size: float) -> None:
        """Rebuild the space if a step of `size` is likely to leave it, or if much of it lies idle."""
        work, projection = self.work, self.work.projection
        core = work.core(work.method.block, work.held, self.rates, size)
        due = self.pressed or core.size < SHRUNK * projection.core_size
        gain, room = CHEAP_GAIN, CHEAP_ROOM
        if work.method.costly:
            # A spreading front slows down, roughly as the root of the time since the last kink.
            age, elapsed = (
                max(self.time - self.smooth_since, self.time - self.built_at),
                self.time - self.built_at,
            )
            gain = (
                self.pace
                * (math.sqrt(age + size) - math.sqrt(age))
                / (math.sqrt(age) - math.sqrt(age - elapsed))
            )
            if gain > (affordable := projection.affordable_gain(core)):
                self.size, gain = size * affordable / gain, affordable
            due, room = due or projection.outgrows(core, gain), 0.0
        if due:
            projection.follow(core, gain, room)
            self._rebuild()

    def _widen_space(self, trial: Trial, found: Measure, size: float, failures: int) -> None:
        assert trial.block is not None
        work = self.work
        core = work.core(work.method.block, work.held, trial.rates, size)
        reached = work.core(trial.block, found, trial.rates, size, 0.1**failures)
        if work.method.costly:
            self.pace = min(1.4 * self.pace, 1.5)
            work.projection.widen(core, reached, CHEAP_GAIN, 0.0, failures)
        else:
            work.projection.widen(core, reached, CHEAP_GAIN, CHEAP_ROOM, failures)
        if failures >= 2:
            self.size = size / 2
        self._rebuild()

    def _rebuild(self) -> None:
        self.built_at = self.time
        self.work.rebuild()
        (self.rates,) = self.work.laws.at(np.array([self.time + self.inset]))

    def _cross(self, stop: Stop) -> None:
        """Pass a kink or a jump. A step(u) that moves with θ_j adds ΔA·p·(∂u/∂θ_j)/|∂u/∂t| to s_j."""
        work = self.work
        if not stop.smooth:
            work.method.restart()
            self.smooth_since = self.time
        if not stop.impulses:
            return
        block, after = work.method.block, np.array([stop.time + self.inset])
        speeds = work.network.impulse_weights.over_times(work.parameters, after).reshape(-1, *block.shape[1:])
        for impulse in sorted({impulse for impulse, _ in stop.impulses}):
            lanes = [lane for own, lane in stop.impulses if own == impulse]
            for side in (1, -1):
                forced = work.parameters.copy()
                forced[lanes, work.network.impulses[impulse, 1]] = side * np.inf
                flow = work.engine.apply(work.laws_for(forced).at(after)[0], block)[:, :1, lanes]
                block[:, :, lanes] += side * flow * speeds[impulse][:, lanes]
        work.held = work.measure(block)
