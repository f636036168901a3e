"""Advances a solve through time. It owns step control, when the state space changes, kinks and jumps."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice

import numpy as np

from hpc.errors import AccuracyError
from hpc.methods import Trial
from hpc.norms import lasting_errors, tail_error
from hpc.pacing import Pacer
from hpc.rates import Rates
from hpc.snapshot import Snapshot
from hpc.stationary import settle
from hpc.stops import SAME_TIME, Stop, find_stops
from hpc.workspace import Workspace

# A step this short against the way to the next stop may see information set in.
ONSET_STEP = 1e-3
# Estimates overstate the errors of short steps only, so one from a kink to an output counts this much more.
LONE_STEP = 3.0
MOST_FAILURES = 24
# Where the method allows, this many steps are judged together, once the last took this share of its tolerance.
MOST_PIECES, STRAINED = 4, 0.15
# The share of a step's error by which the kinks that it passes over may bend a rate.
ROUGHNESS = 0.03
# Costly steps are usually exact, and leave the whole tolerance to the loss. Where they are not, it gets this share.
INEXACT_LOSS_SHARE = 0.5
# A step may pass this many outputs, whose blocks may hold this many values in all.
MOST_PASSED, MOST_PASSED_VALUES = 10, 2_000_000


class Driver:
    """One solve in `work`, with output at the sorted `times`. Collective."""

    def __init__(self, work: Workspace, times: np.ndarray) -> None:
        self.work, self.pacer = work, Pacer(work)
        roughness = ROUGHNESS * work.accuracy.step
        self.stops = deque(find_stops(work.network, work.parameters, times, work.horizon, roughness=roughness))
        # The laws are read this far inside a step, so that a jump at its end falls on the proper side.
        self.inset = SAME_TIME * work.horizon
        self.time, self.step_error = 0.0, np.zeros(len(work.parameters))
        self.peak_trace = work.held.trace
        # Whether the next step may pass outputs, and whether it is to be taken in pieces.
        self.passes = self.divisible = False

    def run(self) -> Generator[Snapshot]:
        work = self.work
        try:
            if work.network.stationary:
                settle(work, -self.inset)
            self._set_out()
            while self.stops:
                if self.time < self.stops[0].time:
                    for block in self._step().passed:
                        yield from self._report(self.stops.popleft(), block)
                else:
                    stop = self.stops.popleft()
                    self._reset(stop, after_outputs=False)
                    yield from self._report(stop, work.method.block)
                    self._reset(stop, after_outputs=True)
                    self._cross(stop)
        finally:
            work.close()

    def _set_out(self) -> None:
        work = self.work
        (rates,) = work.laws.at(np.array([self.time + self.inset]))
        self.size = work.method.first_reach / max(work.fastest(rates), 1 / work.horizon)

    def _reset(self, stop: Stop, *, after_outputs: bool) -> None:
        work = self.work
        for number in sorted({number for number, _ in stop.resets}):
            if (reset := work.network.resets[number]).after_outputs == after_outputs:
                work.reset(reset, [lane for own, lane in stop.resets if own == number])
                self.pacer, self.peak_trace = Pacer(work), work.held.trace
                self.pacer.built_at = self.time
                self._set_out()

    def _report(self, stop: Stop, block: np.ndarray) -> Iterator[Snapshot]:
        for _ in stop.outputs:
            yield self.work.snapshot(block, max(stop.time - self.inset, self.inset), self.step_error)

    def _step(self) -> Trial:
        """Take one step that meets the accuracy, shortening it and widening the space as needed."""
        work, failures = self.work, 0
        self.size = min(self.size, self.pacer.review(self.time, self._plan()[0] - self.time))
        while self.size > 1e-3 * self.inset and failures <= MOST_FAILURES:
            work.group.tick()
            work.foresee(self._smooth_spans)
            end, marks, pieces = self._plan()
            size = end - self.time
            trial = work.method.attempt(partial(self._rates_until, end), size, marks, pieces)
            if trial.block is None:
                self.size = trial.longest
                continue
            if work.method.costly and trial.error is not None:
                work.loss_share = INEXACT_LOSS_SHARE
            found = work.measure(trial.block, trial.error)
            brief = size < ONSET_STEP * (self.stops[0].time - self.time)
            errors = lasting_errors(*found[1:4], work.held.trace, self.peak_trace, brief)
            if work.accuracy.tails and work.network.columns == 1 and trial.error is not None:
                errors = np.maximum(errors, tail_error(trial.block, trial.error, work.group))
            if self.stops[0].outputs and end >= self.stops[0].time and not trial.divisible:
                errors *= 1 + LONE_STEP * (size / (end - self.pacer.smooth_since)) ** 2
            error = float(errors.max()) / work.accuracy.step
            change = 0.9 * (error + 1e-10) ** (-1 / trial.response)
            self.divisible = trial.divisible and error > STRAINED
            if not error <= 1:
                least = 1 / MOST_PIECES if trial.divisible and pieces == 1 else 0.05
                self.size = size / pieces * (change if change > least else least)
            elif (loss := work.loss(found, size)) > 1:
                self.pacer.widen(trial, found, size, loss, failures)
                failures += 1
                # A step that leaves its space altogether would otherwise get one that spans its whole way.
                if not found.sums[0].min() > 0.5:
                    self.size = size / pieces / 8
                elif failures > 2:
                    self.size = size / pieces / 2
            else:
                work.method.accept(error)
                work.held, self.time, self.passes = found, end, trial.passes
                self.pacer.record(trial.rates, loss)
                self.peak_trace = np.maximum(self.peak_trace, found.trace)
                self.step_error = np.maximum(self.step_error, errors)
                # A step cut short by a stop, and far within the tolerance, says nothing against longer ones.
                size /= pieces
                wanted = size * change if change < work.method.growth else max(size * work.method.growth, self.size)
                self.size = min(wanted, trial.longest)
                return trial
        raise AccuracyError(f"no step from t = {self.time:.6g} meets the tolerance")

    def _plan(self) -> tuple[float, np.ndarray, int]:
        """The end of the next step, the fractions of it at which it passes outputs, and its pieces."""
        remaining = self.stops[0].time - self.time
        if (steps := math.ceil(remaining / self.size - 1e-9)) > 1:
            pieces = min(steps, MOST_PIECES) if self.divisible else 1
            return self.time + remaining * pieces / steps if pieces < steps else self.stops[0].time, np.empty(0), pieces
        values = self.work.space.total * self.work.network.columns
        reached = [self.stops[0]]
        for stop in islice(self.stops, 1, 1 + self.passes * min(MOST_PASSED, MOST_PASSED_VALUES // values)):
            if not reached[-1].smooth or stop.time > self.time + self.size:
                break
            reached.append(stop)
        end = reached.pop().time
        return end, np.array([(stop.time - self.time) / (end - self.time) for stop in reached]), 1

    def _rates_until(self, end: float, fractions: np.ndarray) -> list[Rates]:
        inset = min(self.inset, (end - self.time) / 2)
        return self.work.laws.at(self.time + inset + (end - self.time - 2 * inset) * fractions)

    def _smooth_spans(self) -> list[float]:
        """The ends of the spans over which the laws are smooth, up to the next reset."""
        last = next((stop.time for stop in self.stops if stop.resets), self.work.horizon)
        return [self.time, *(stop.time for stop in self.stops if not stop.smooth and stop.time < last), last]

    def _cross(self, stop: Stop) -> None:
        """Pass a kink or a jump. A step(u) that moves with θ_j adds ΔA·p·(∂u/∂θ_j)/|∂u/∂t| to s_j."""
        work = self.work
        self.pacer.arrive(stop)
        if not stop.smooth:
            work.method.restart()
            self.passes = False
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
        block[:] = work.finish_bursts(block, work.laws.at(after)[0])
        work.held = work.measure(block)
