"""Advances a solve through time. It owns step control, the growth of the state space, kinks and jumps."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpc.accuracy import Accuracy
from hpc.embedded.banded import WIDEST_BAND
from hpc.engine import Engine
from hpc.errors import AccuracyError
from hpc.group import Group
from hpc.methods import Method, Trial
from hpc.methods.exponential import Exponential
from hpc.methods.implicit import Implicit
from hpc.network import Network
from hpc.norms import Measure, importance, measure
from hpc.rates import Laws, Rates
from hpc.snapshot import Snapshot
from hpc.space import Lattice, StateSpace
from hpc.space.growth import LEAST_DEPTH, Projection, find_core
from hpc.stops import SAME_TIME, Stop, find_stops

import os
def knob(n, v): return float(os.environ.get(n, v))
# Each step may lose its share of the horizon, and this much more, of `Accuracy.loss`.
LOSS_PER_STEP = knob("LPS", 0.03)
# Of a step's allowance, how much lies outside the core, and what loss calls for more room.
SLIVER = knob("SLIVER", 1.0)
WARNING_LOSS = knob("WARN", 0.2)
# Most of what passes through a state comes back, so only this share of a step counts towards its importance.
ESCAPING = knob("ESC", 0.1)
SHRUNK = knob("SHRUNK", 0.7)
GAIN = knob("GAIN", 1.0)
GROW = knob("GROW", 2.0)
MOST_FAILURES = 24
TRACE = knob("TRACE", 0)


class Plan(NamedTuple):
    """What all solves of one network share."""

    network: Network
    lattice: Lattice
    engine: type[Engine]
    band: int
    most_states: int


class Driver:
    """One solve, for the parameter sets (lane, parameter). Collective over `group`."""

    def __init__(
        self, plan: Plan, parameters: np.ndarray, times: np.ndarray, accuracy: Accuracy, group: Group
    ) -> None:
        self.plan, self.network, self.parameters = plan, plan.network, parameters
        self.times, self.accuracy, self.group = times, accuracy, group
        self.horizon = float(times[-1]) or 1.0
        self.method_class: type[Method] = Implicit if plan.band <= WIDEST_BAND else Exponential
        self.engine: Engine | None = None
        self.time = self.built_at = 0.0
        self.most_states = self.most_local_states = 0
        self.step_error = np.zeros(len(parameters))

    def run(self) -> Iterator[Snapshot]:
        try:
            self._start()
            for stop in find_stops(self.network, self.parameters, self.times, self.horizon):
                self._advance(stop.time)
                for _ in stop.outputs:
                    yield self._snapshot()
                self._cross(stop)
        finally:
            if self.engine:
                self.engine.close()

    def _start(self) -> None:
        start = StateSpace.at_start(self.network, self.plan.lattice, self.parameters, self.group)
        self.projection = Projection(start, *self._state_limit())
        block = np.zeros((len(start), self.network.columns, len(self.parameters)))
        block[:, 0] = 1
        self._rebuild(start, block)
        (rates,) = self.laws.at(np.array([SAME_TIME * self.horizon]))
        reactions = len(self.network.reactions)
        exits = (rates.factors[:, :reactions] * rates.weights[:reactions, 0]).sum(axis=1)
        self.size = knob("FIRST", 5) / max(self.group.max(exits.max(initial=0)), 5 / self.horizon)
        self.pressed = False

    def _state_limit(self) -> tuple[int, str]:
        """The most states that the solve may hold, and what sets that limit."""
        columns, terms = self.network.columns, len(self.network.term_reactions)
        if self.method_class is Implicit:
            floats = len(self.parameters) * (12 * columns + 4 * self.plan.band + terms)
        else:
            floats = 8 * (columns + 4)
        fitting = self.group.memory * self.group.size / (8 * floats + 80 * terms)
        if fitting < self.plan.most_states:
            return int(fitting), f"{self.group.memory * self.group.size / 2**30:.1f} GiB of memory"
        return self.plan.most_states, "max_states"

    def _rebuild(self, old: StateSpace, block: np.ndarray) -> None:
        """Carry `block` from the space `old` to the projection's present one."""
        space = self.projection.space
        block = space.adopt(old, np.ascontiguousarray(block))
        if self.engine:
            self.engine.close()
        self.engine = self.plan.engine(space, len(self.parameters))
        self.laws = Laws(self.network, self.parameters, space, self.group, self.horizon)
        self.method = self.method_class(self.engine, block, self.accuracy.precision)
        self.held = self._measure(block)
        self.most_states = max(self.most_states, space.total)
        self.most_local_states = max(self.most_local_states, int(np.diff(space.starts).max()))

    def _measure(self, block: np.ndarray, error: np.ndarray | None = None) -> Measure:
        return measure(block, error, self.accuracy.floor, self.group)

    def _advance(self, end: float) -> None:
        """Step to `end`, over an interval on which the laws are smooth."""
        # The laws are read just inside the interval, so that a jump at either end falls on its own side.
        first, last = self.time + SAME_TIME * self.horizon, end - SAME_TIME * self.horizon
        failures, review = 0, self.time > 0
        while self.time < end:
            self.group.tick()
            steps = math.ceil((end - self.time) / self.size - 1e-9)
            size = (end - self.time) / max(steps, 1)
            if self.size < 1e-3 * SAME_TIME * self.horizon or failures > MOST_FAILURES:
                raise AccuracyError(f"no step from t = {self.time:.6g} meets the tolerance")
            if review:
                self._review_space(size)
                review = False

            def rates_at(fractions: np.ndarray, size: float = size) -> list[Rates]:
                return self.laws.at(np.minimum(np.maximum(self.time + size * fractions, first), last))

            trial = self.method.attempt(rates_at, size)
            if trial.block is None:
                if TRACE: print("swell", self.time, size)
                self.size = trial.longest
                continue
            found = self._measure(trial.block, trial.error)
            error = float(found.error.max()) / self.accuracy.step
            change = 0.9 * (error + 1e-10) ** -0.25
            if TRACE: print(f"t={self.time:.4g} h={size:.3g} n={self.projection.space.total} core={self.projection.core_size} ext={self.projection.extent[1]} err={error:.2g} leak={self._loss(found) / self._allowance(size):.2g} long={trial.longest:.3g}")
            if not error <= 1:
                self.size = size * (change if change > 0.1 else 0.1)
                continue
            loss = self._loss(found) / self._allowance(size)
            if loss > 1:
                self._widen_space(trial, found, size, failures)
                failures += 1
                continue

            self.method.accept()
            self.time = end if steps <= 1 else self.time + size
            self.held, self.rates, failures = found, trial.rates, 0
            self.step_error = np.maximum(self.step_error, found.error)
            growth = GROW if self.method.costly else 5
            self.size = min(size * change, max(size * growth, self.size), trial.longest)
            self.pressed = loss > WARNING_LOSS
            review = self.pressed or self.method.costly

    def _allowance(self, size: float) -> float:
        return self.accuracy.loss * (size / self.horizon + LOSS_PER_STEP)

    def _loss(self, found: Measure) -> float:
        """The probability that a step lost, and the share of the information that went with it."""
        gone = self.held.sums - found.sums
        probability = np.abs(gone[0])
        information = np.square(gone[1:]).sum(axis=0) / ((probability + self.accuracy.precision) * found.trace)
        return float((probability + information).max())

    def _core(self, block: np.ndarray, found: Measure, rates: Rates, size: float, tightness: float = 1) -> np.ndarray:
        reactions = len(self.network.reactions)
        worth = importance(block, found.trace, self.accuracy.floor, rates, reactions, ESCAPING * size)
        return find_core(worth, SLIVER * tightness * self._allowance(size), self.group)

    def _review_space(self, size: float) -> None:
        """Rebuild the space if the next step is likely to leave it, or if much of it lies idle."""
        projection, old = self.projection, self.projection.space
        core = self._core(self.method.block, self.held, self.rates, size)
        if self.method.costly:
            gain = GAIN * size / (self.time - self.built_at)
            due = projection.moved(core) * (1 + gain) > LEAST_DEPTH + 1
        else:
            gain, due = GAIN, False
        if due or self.pressed or projection.shrunk(core) < SHRUNK:
            projection.follow(core, gain)
            self.built_at = self.time
            self._rebuild(old, self.method.block)

    def _widen_space(self, trial: Trial, found: Measure, size: float, failures: int) -> None:
        assert trial.block is not None
        old = self.projection.space
        core = self._core(self.method.block, self.held, trial.rates, size)
        reached = self._core(trial.block, found, trial.rates, size, 0.1**failures)
        self.projection.widen(core, reached, 0.5, failures)
        self.built_at = self.time
        self._rebuild(old, self.method.block)

    def _cross(self, stop: Stop) -> None:
        """Pass a kink or a jump. A step that moves with θ_j adds ΔA·p·(∂u/∂θ_j)/|∂u/∂t| to s_j."""
        if not stop.smooth:
            self.method.restart()
        if not stop.impulses:
            return
        assert self.engine
        block, after = self.method.block, np.array([stop.time + SAME_TIME * self.horizon])
        speeds = self.network.impulse_weights.over_times(self.parameters, after)
        speeds = speeds.reshape(-1, *block.shape[1:])
        for impulse in sorted({impulse for impulse, _ in stop.impulses}):
            lanes = [lane for own, lane in stop.impulses if own == impulse]
            for side in (1, -1):
                forced = self.parameters.copy()
                forced[lanes, self.network.impulses[impulse, 1]] = side * np.inf
                (rates,) = Laws(self.network, forced, self.projection.space, self.group, self.horizon).at(after)
                flow = self.engine.apply(rates, block)[:, :1, lanes]
                block[:, :, lanes] += side * flow * speeds[impulse][:, lanes]
        self.held = self._measure(block)

    def _snapshot(self) -> Snapshot:
        lost = -self.held.sums
        lost[0] += 1
        space, block = self.projection.space, self.method.block
        return Snapshot(space, block, lost, self.step_error, self.most_states, self.most_local_states)
