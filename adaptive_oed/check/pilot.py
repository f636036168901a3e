"""Forecasts a design's solves from a few of them: the typical batch, the costliest, the cheapest, and more if quick."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.core import event

from adaptive_oed.information import BYTES_PER_ENTRY
from adaptive_oed.information.curves import CurveSweep
from adaptive_oed.information.fisher import FisherSweep
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, SizeGuess, form_batches
from adaptive_oed.model.times import candidate_times
from adaptive_oed.planning.windows import window_nodes
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import design_samples, nominal_values
from hpc.accuracy import Accuracy
from hpc.group import Group
from hpc.ranks import Pool
from hpc.snapshot import Snapshot
from hpc.solver import Solver
from hpc.workspace import Workspace

# In CPU seconds: no solve runs longer than the first, and none but the first three starts after the second.
LONGEST_SOLVE, LONGEST_PILOT = 2.5, 1.5
# The peak of a process that designs the smallest of studies.
IDLE_BYTES = 295 * 2**20


class Forecast(NamedTuple):
    """One design's solves, of which the pilot `tried` some: their CPU `seconds`, and a process's peak `bytes`.

    If the pilot was `cut_short`, the states, seconds and bytes are lower bounds.
    """

    solves: int
    tried: int
    typical_states: int
    most_states: int
    seconds: float
    bytes: float
    cut_short: bool


class _Run(NamedTuple):
    seconds: float
    states: int
    finished: bool


class _PlainSweep(FisherSweep):
    """Solves, and reads nothing."""

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Any]:
        accuracy = Accuracy(step=self.tolerance, loss=self.tolerance)
        return [None for _ in self.model.solver.solve(parameters, self.times, accuracy, group)]


class _OutOfTime(Exception):
    pass


class _Clock(event.Listener):
    """CPU time, less that of compiling or loading kernels, which happens once."""

    def __init__(self) -> None:
        self.depth, self.skipped = 0, 0.0

    def __call__(self) -> float:
        return time.process_time() - self.skipped

    def on_start(self, _: Any) -> None:
        self.skipped -= 0 if self.depth else time.process_time()
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        self.skipped += 0 if self.depth else time.process_time()


class _TimedSolver(Solver):
    """Gives up on work that takes too long, and notes how far it came."""

    def __init__(self, solver: Solver) -> None:
        vars(self).update(vars(solver))
        self.clock = _Clock()

    def run(self, work: Callable[[], object]) -> _Run:
        self.began, self.states, self.reached = self.clock(), 0, 0.0
        with event.install_listener("numba:compiler_lock", self.clock), suppress(_OutOfTime):
            work()
            return _Run(self.clock() - self.began, self.states, True)
        # The work got no further than its next output, and later ones seldom cost less.
        return _Run((self.clock() - self.began) / (self.reached or 1), self.states, False)

    def solve(self, parameters: np.ndarray, times: np.ndarray, accuracy: Accuracy, group: Group) -> Generator[Snapshot]:
        snapshots = super().solve(parameters, times, accuracy, Group(tick=self.tick, memory=group.memory))
        for number, target in enumerate(times, 1):
            self.reached = max(self.reached, target / (times[-1] or 1), number / len(times))
            snapshot = next(snapshots)
            self.states = max(self.states, snapshot.most_states)
            yield snapshot

    def tick(self) -> None:
        if self.clock() - self.began > LONGEST_SOLVE:
            raise _OutOfTime

    def bytes_per_state(self, memory: float) -> float:
        """What the solver itself allows for."""
        plan, parameters = self.plan()._replace(most_states=2**62), self.typical[[0] * self.vector]
        work = Workspace(plan, parameters, 1.0, Accuracy(step=1e-2, loss=1e-2), Group(memory=memory))
        work.close()
        return memory / work.projection.limit.states


def quick_times(study: Study, model: Model) -> np.ndarray | None:
    """The candidate times, unless they must be proposed and that takes too long."""
    solver, pool, found = _TimedSolver(model.solver), Pool(), []
    pool.tick = solver.tick
    # One rank stands in for a group, so that a login node can check a cluster's study.
    alone = study.with_solver(ranks_per_sample=None)
    solver.run(lambda: found.append(candidate_times(alone, pool)))
    return found[0] if found else None


def forecast_design(study: Study, model: Model, times: np.ndarray, memory: float) -> Forecast:
    """Raises what a design would. Without unknowns or assays, this is the forecast of a plain solve.

    `model` has sensitivities, and `memory` is what one sample may fill.
    """
    model = copy(model)
    model.solver = solver = _TimedSolver(model.solver)
    informative = bool(study.unknowns and study.assays)
    theta = design_samples(study) if informative else nominal_values(study)
    sizes = np.zeros(len(theta))
    if len(theta) > 1:
        solver.run(lambda: np.copyto(sizes, SizeGuess.near(model, np.median(theta, axis=0), times, memory)(theta)))
    batches = form_batches(model, theta, np.argsort(-sizes, kind="stable"), range(len(study.conditions)))
    kind, sweeps = FisherSweep if informative else _PlainSweep, 1
    if informative and study.design.window:
        # The times found on the curves are confirmed by a second sweep.
        kind, sweeps, times = CurveSweep, 2, window_nodes(times)
    sweep = partial(kind(model, times, study.solver.tolerance), group=Group(memory=memory))
    runs, seconds = _sample(solver, sweep, batches, np.array([sizes[batch.samples].max() for batch in batches]))

    solves, most = len(theta) * len(study.conditions), max(run.states for run in runs.values())
    matrices = BYTES_PER_ENTRY * math.prod((solves, len(study.assays), len(times), theta.shape[1] ** 2))
    return Forecast(
        solves=solves,
        tried=sum(len(batches[index].samples) for index in runs),
        typical_states=runs[len(batches) // 2].states,
        most_states=most,
        seconds=seconds * sweeps,
        bytes=IDLE_BYTES + matrices + most * solver.bytes_per_state(memory),
        cut_short=not all(run.finished for run in runs.values()),
    )


def _sample(
    solver: _TimedSolver, sweep: Callable[[Batch], object], batches: list[Batch], sizes: np.ndarray
) -> tuple[dict[int, _Run], float]:
    """The runs by batch, and the seconds of all batches, whose logarithm is interpolated over their guessed `sizes`."""
    began, random, runs = solver.clock(), np.random.default_rng(0), {}
    waiting = list(dict.fromkeys([len(batches) // 2, 0, len(batches) - 1]))
    while waiting:
        index = waiting.pop(0)
        runs[index] = solver.run(partial(sweep, batches[index]))
        tried, measured = list(runs), np.array([run.seconds for run in runs.values()])
        nodes, places = np.unique(sizes[tried], return_inverse=True)
        rest = np.exp(np.interp(sizes, nodes, np.log(np.bincount(places, measured) / np.bincount(places) + 1e-9)))
        rest[tried] = 0
        if not waiting and rest.any() and solver.clock() - began < LONGEST_PILOT:
            waiting.append(int(random.choice(len(rest), p=rest / rest.sum())))
    return runs, float(measured.sum() + rest.sum())
