"""Solves many parameter sets in batches, over a pool's ranks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from adaptive_oed.model import Model
from hpc.accuracy import Accuracy
from hpc.errors import SolveError, TooLargeError
from hpc.group import Group
from hpc.ranks import Pool

R = TypeVar("R")
# Tails set the size of a state space, so it follows a high moment of the count.
_MOMENT = 16
_PILOT_ACCURACY, _PILOT_TIMES = Accuracy(step=1e-2, loss=1e-2), 20


class Batch(NamedTuple):
    """Parameter sets that share a solve: their `samples` and `conditions` by number, and their unknowns."""

    samples: np.ndarray
    conditions: np.ndarray
    theta: np.ndarray

    def part(self, rows: slice) -> "Batch":
        return Batch(*(array[rows] for array in self))


def form_batches(
    model: Model, theta: np.ndarray, samples: np.ndarray, conditions: Iterable[int], *, alike: bool = False
) -> list[Batch]:
    """Batch the rows `samples` of `theta`, in that order, under each condition. Neighbours may be known to be `alike`.

    Batch-mates affect each other's rounding, so batches never depend on the number of ranks.
    """
    conditions, lanes = np.array(list(conditions)), model.solver.alike_lanes if alike else model.solver.lanes
    # A lane-full of samples under each condition in turn, so that the order of cost is kept.
    runs = [samples[start : start + lanes] for start in range(0, len(samples), lanes)]
    rows = np.concatenate([np.tile(run, len(conditions)) for run in runs])
    every = Batch(rows, np.concatenate([np.repeat(conditions, len(run)) for run in runs]), theta[rows])
    return [every.part(slice(start, start + lanes)) for start in range(0, len(rows), lanes)]


class Sweep(ABC, Generic[R]):
    """A job that gives one result for each parameter set of a batch."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[R]:
        """Collective over `group`."""

    def failed(self, batch: Batch, error: SolveError) -> R:
        """The result of one parameter set that cannot be solved; by default that ends the sweep."""
        raise self.located(batch, error)

    def located(self, batch: Batch, error: SolveError) -> SolveError:
        """`error`, saying which parameter set it is about."""
        name = "the nominal values" if (batch.theta == self.model.nominal).all() else f"sample {batch.samples[0]}"
        return type(error)(f"at {name}{self.model.describe(batch.theta[0], batch.conditions[0])}: {error}")

    def __call__(self, batch: Batch, group: Group) -> list[R]:
        try:
            return self.solve(batch, self.model.parameters(batch.theta, batch.conditions), group)
        except SolveError as error:
            failure = error.with_traceback(None)
        except MemoryError:
            if group.size > 1:
                raise
            failure = TooLargeError("the state space needs more memory than this process may have")
        if len(batch.samples) == 1:
            return [self.failed(batch, failure)]
        # One set may spoil its batch, or reach states at which only its mates' laws fail.
        half = len(batch.samples) // 2
        return self(batch.part(slice(half)), group) + self(batch.part(slice(half, None)), group)

    def run(
        self, pool: Pool, batches: Sequence[Batch], on_result: Callable[[int, list[R]], object] = lambda *_: None
    ) -> list[list[R]]:
        if pool.size > 1 and batches:
            self.model.solver.compile()
        return pool.map(self, batches, group_size=self.model.ranks, on_result=on_result)


class SizeGuess(NamedTuple):
    """The logarithm of the most molecules in a cell, as a linear function on the information scale."""

    logarithmic: np.ndarray
    slopes: np.ndarray
    offset: float

    @classmethod
    def near(cls, model: Model, theta: np.ndarray, times: np.ndarray, memory: float) -> Self:
        """From a high moment at its peak, in one rough solve at `theta`. `model` must have sensitivities."""
        try:
            few = times[:: -(len(times) // _PILOT_TIMES + 1)][::-1]
            snapshots = model.solver.solve(
                model.parameters(theta[None], [0]), few, _PILOT_ACCURACY, Group(memory=memory)
            )
            moments = [
                (1 + own.space.counts.sum(axis=1, dtype=float)) ** _MOMENT @ own.block[:, :, 0] for own in snapshots
            ]
        except SolveError:
            # The sweep itself will name a sample at fault.
            return cls(model.logarithmic, np.zeros_like(theta), 0.0)
        peak = max(moments, key=lambda moment: moment[0])
        guess = cls(model.logarithmic, peak[1:] / peak[0] / _MOMENT, 0.0)
        return guess._replace(offset=math.log(peak[0]) / _MOMENT - float(guess(theta)))

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        return self.offset + np.log(theta, out=theta.copy(), where=self.logarithmic) @ self.slopes


def costliest_first(model: Model, theta: np.ndarray, times: np.ndarray, memory: float) -> np.ndarray:
    """Order the rows of `theta` by the size of state space that each is likely to need.

    Lanes share their states, so like goes best with like, and ranks finish together if the largest start first.
    """
    if len(theta) <= model.solver.lanes or model.solver.lanes == 1:
        return np.arange(len(theta))
    return np.argsort(-SizeGuess.near(model, np.median(theta, axis=0), times, memory)(theta), kind="stable")
