"""The block of a solve on its present state space, and the decisions to change that space."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpc.accuracy import Accuracy
from hpc.engine import Engine, implicit_euler
from hpc.group import Group
from hpc.methods import Lessons, Method
from hpc.methods.implicit import Implicit
from hpc.network import MOMENT, Network, Reset
from hpc.norms import Measure, importance, lost_share, measure
from hpc.placing import Rows, first_rows, reset_rows
from hpc.rates import Laws, Rates
from hpc.simd import LANES
from hpc.snapshot import Snapshot
from hpc.space import Lattice, StateSpace
from hpc.space.growth import Core, Limit, Projection, find_core

# Each step may lose its share of the horizon, and this much more, of `Accuracy.loss`.
LOSS_PER_STEP = 0.02
# Most of what passes through a state comes back, so only this share of a step counts towards its importance.
ESCAPING = 0.05
# A solve of this many states in a vector of lanes, or molecules, checks where it is heading.
FIRST_FORECAST = 50_000
# A state that starts under this share of `Accuracy.loss` is left out.
FAINT = 1e-8


class Plan(NamedTuple):
    """What all solves of one network share. `band` is the generator's half-width on a large space."""

    network: Network
    lattice: Lattice
    engine: type[Engine]
    method: type[Method]
    band: int
    most_states: int


class Workspace:
    """Starts with the law at t = 0, or the starting counts if that law is stationary. All calls are collective.

    Attributes:
        method: Holds the block, and steps it.
        held: The measure of that block.
        loss_share: How much of `Accuracy.loss` the steps may use.
        origin: The mean counts (lane, species) at the start or the last reset.
    """

    def __init__(self, plan: Plan, parameters: np.ndarray, horizon: float, accuracy: Accuracy, group: Group) -> None:
        self.plan, self.network, self.parameters = plan, plan.network, parameters
        self.horizon, self.accuracy, self.group = horizon, accuracy, group
        self.most_states = self.most_local_states = 0
        self.forecast_at, self.loss_share, self.lessons = FIRST_FORECAST, 1.0, Lessons()
        if self.network.spread:
            self._place(first_rows(self.network, parameters, FAINT * accuracy.loss, self._state_limit(), group))
        else:
            self.space = StateSpace.at_start(plan.network, plan.lattice, parameters, group)
            block = np.zeros((len(self.space), self.network.columns, len(parameters)))
            block[:, 0] = 1
            self._begin(block, self.network.start[None].repeat(len(parameters), axis=0))

    def _place(self, rows: Rows) -> None:
        self.space = StateSpace.of(self.network, self.plan.lattice, self.parameters, self.group, rows.counts)
        self._begin(self.space.collect(*rows), self.group.sum(rows.block[:, 0].T @ rows.counts))

    def _begin(self, block: np.ndarray, origin: np.ndarray) -> None:
        self.projection, self.origin = Projection(self.space, self._state_limit()), origin
        self._build(block)

    def reset(self, reset: Reset, lanes: list[int]) -> None:
        """Move the cells of `lanes` to their new counts, on a new space."""
        rows, least = Rows(self.space.counts, self.method.block), FAINT * self.accuracy.loss
        rows = reset_rows(self.network, reset, rows, self.parameters, least, self.group, lanes)
        self._release()
        self._place(rows)

    def finish_bursts(self, block: np.ndarray, rates: Rates) -> np.ndarray:
        """`block`, after whatever it has in the midst of bursts has come out of them."""
        if not self.network.bursts:
            return block
        return implicit_euler(self.engine.stages(2), rates, MOMENT)(block)

    def _state_limit(self) -> Limit:
        columns, terms = self.network.columns, len(self.network.term_reactions)
        if self.plan.method is Implicit:
            floats = len(self.parameters) * (12 * columns + 4 * self.plan.band + terms)
        else:
            # The search for a stationary law holds an LU, or its last steps.
            floats = 8 * (columns * len(self.parameters) + 4) + 30 * columns * self.network.stationary
        memory = self.group.memory * self.group.size
        fitting = memory / (8 * floats + 80 * terms)
        return Limit(int(fitting), memory) if fitting < self.plan.most_states else Limit(self.plan.most_states)

    def _build(self, block: np.ndarray) -> None:
        space, old = self.projection.space, self.space
        block = space.adopt(old, block)
        self.space, self.laws = space, self.laws_for(self.parameters)
        self.engine = self.plan.engine(space, len(self.parameters))
        self.method = self.plan.method(self.engine, block, self.accuracy, self.lessons)
        self.held = self.measure(block)
        self.most_states = max(self.most_states, space.total)
        self.most_local_states = max(self.most_local_states, int(np.diff(space.starts).max()))

    def rebuild(self) -> None:
        """Carry the block over to the projection's present space."""
        block, trace = self.method.block, self.held.trace
        self._release()
        self._build(block)
        self.held = self.held._replace(trace=trace)

    def _release(self) -> None:
        self.close()
        del self.method, self.engine, self.laws

    def close(self) -> None:
        if hasattr(self, "engine"):
            self.engine.close()

    def laws_for(self, parameters: np.ndarray) -> Laws:
        return Laws(self.network, parameters, self.projection.space, self.group, self.horizon)

    def measure(self, block: np.ndarray, error: np.ndarray | None = None) -> Measure:
        return measure(block, error, self.accuracy.floor, self.group)

    def fastest(self, rates: Rates) -> float:
        return rates.fastest(self.network.timed_reactions, self.group)

    def foresee(self, times: Callable[[], list[float]], *, frozen_at: float | None = None) -> None:
        """Whenever the space has grown much, refuse it if the smooth spans between `times()` lead past its limit."""
        projection = self.projection
        size = max(self.space.total * min(len(self.parameters), LANES), *projection.highest.tolist())
        if size < self.forecast_at:
            return
        from hpc.forecast import check_growth

        self.forecast_at = 8 * size
        # A forecast costs as much as a solve, and a lane that explodes is soon the one that has come furthest.
        means = self.group.sum(self.method.block[:, 0].T @ self.space.counts)
        lane = int(np.abs(means - self.origin).max(axis=1).argmax())
        parameters, ends = self.parameters[[lane]], self._ends(lane)
        check_growth(self.network, parameters, self.origin[lane], ends, times(), frozen_at, projection.limit)

    def _ends(self, lane: int) -> np.ndarray:
        """Of the states that are not rare in `lane`, those with the fewest and the most molecules."""
        probability = self.method.block[:, 0, lane]
        likely = self.space.counts[probability >= self.accuracy.loss * self.group.max(probability.max(initial=0))]
        likely = np.concatenate(
            self.group.gather(likely[np.argsort(likely.sum(axis=1))[[0, -1] if len(likely) else []]])
        )
        return likely[np.argsort(likely.sum(axis=1))[[0, -1]]]

    def _allowance(self, size: float) -> float:
        return self.loss_share * self.accuracy.loss * (size / self.horizon + LOSS_PER_STEP)

    def loss(self, found: Measure, size: float) -> float:
        """What a step lost of the probability and of the information, over what it may lose."""
        return lost_share(self.held.sums, found.sums, found.trace) / self._allowance(size)

    def core(self, block: np.ndarray, found: Measure, rates: Rates, size: float, share: float = 1) -> Core:
        """The states without which a step would lose more than `share` of its allowance."""
        laws = len(self.network.reactions)
        worth = importance(block, found, self.accuracy.floor, rates, laws, ESCAPING * size)
        return Core(self.space, find_core(worth, share * self._allowance(size), self.group))

    def snapshot(self, block: np.ndarray, time: float, step_error: np.ndarray) -> Snapshot:
        """`block` is the method's own, or one that its last step passed. The slope reads the laws at `time`."""

        def slope() -> np.ndarray:
            self.method.restart()
            (rates,) = self.laws.at(np.array([time]))
            return self.finish_bursts(self.engine.apply(rates, block), rates)

        held = self.held if block is self.method.block else self.measure(block)
        lost = -held.sums
        lost[0] += 1
        shown = block
        if held.plain_error.any() and len(held.level):
            shown = block.copy()
            shown[:, 0] = held.level
        return Snapshot(
            self.space, shown, lost, step_error, held.trace, self.most_states, self.most_local_states, slope
        )
