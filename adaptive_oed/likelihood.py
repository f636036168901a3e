"""The likelihood of snapshot data.

Each cell is independent (Fox, Neuert and Munsky 2020, Eq. 2). Real cells can contradict any model, so a
reading y has the probability (1 − η)·p(y | θ) + η·q(y), where η is `data.outlier_fraction` and q is a
fixed, normalised law with a heavy tail: for each observed quantity, c / ((y + c)(y + c + 1)).
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_oed.data import Cells
from adaptive_oed.data.cells import pool as pool_snapshots
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep, form_batches
from adaptive_oed.observation import observe
from adaptive_oed.study import Study
from hpc.accuracy import TIGHTEST, Accuracy, Excess, refine
from hpc.errors import SolveError
from hpc.group import Group
from hpc.jit import kernel
from hpc.ranks import Pool
from hpc.snapshot import Marginal

# The c of q: half of all outliers are expected below this count.
OUTLIER_SCALE = 100
# The error allowed in a log-likelihood, per unit of `solver.tolerance`.
NATS_PER_TOLERANCE = 100
# A reading this improbable is so far out that lost probability would not have reached it.
_REMOTE = 1e-8


class Histogram(NamedTuple):
    """`counts` cells gave the sorted `readings` (outcome, quantity); `background` is η·q there."""

    assay: str
    readings: np.ndarray
    counts: np.ndarray
    background: np.ndarray


@dataclass(frozen=True)
class Evaluation:
    """Values for one parameter set, or stacked for many. Derivatives are on the information scale.

    `information` is the expected Fisher information of all cells. `unexplained` counts, for each
    histogram, the cells likelier to be outliers than not. A set that cannot be solved has the value −∞.
    """

    value: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    unexplained: np.ndarray


def outlier_law(readings: np.ndarray) -> np.ndarray:
    """q at `readings` (outcome, quantity)."""
    shifted = readings + float(OUTLIER_SCALE)
    return np.prod(OUTLIER_SCALE / (shifted * (shifted + 1)), axis=1)


class Likelihood(Sweep[Evaluation | SolveError]):
    """Gives gradients and information too if `model` has sensitivities."""

    def __init__(self, model: Model, study: Study, cells: Cells, *, tolerance: float | None = None) -> None:
        super().__init__(model)
        self.inlier_share, self.tolerance = (1 - study.data.outlier_fraction, tolerance or study.solver.tolerance)
        snapshots = pool_snapshots(replace(snapshot, replicate="") for snapshot in cells.snapshots)
        self.labels = [snapshot.labels[:3] for snapshot in snapshots]
        self.histograms = [
            Histogram(s.assay, s.readings, s.counts, study.data.outlier_fraction * outlier_law(s.readings))
            for s in snapshots
        ]
        # For each condition and time, the indices of its histograms.
        self.schedule: dict[int, dict[float, list[int]]] = defaultdict(dict)
        for index, snapshot in sorted(enumerate(snapshots), key=lambda pair: pair[1].time):
            self.schedule[model.conditions.index(snapshot.condition)].setdefault(snapshot.time, []).append(index)
        self.accuracy = _first_accuracy(self.tolerance, cells.total)
        self.failures: list[SolveError] = []

    def evaluate(self, theta: np.ndarray, pool: Pool) -> Evaluation:
        """Evaluate at each row of `theta`, in natural units. The errors met are added to `failures`."""
        total = self._blank(len(theta))
        rows = np.arange(len(theta))
        batches = [batch for own in self.schedule for batch in form_batches(self.model, theta, rows, [own])]
        for batch, results in zip(batches, self.run(pool, batches), strict=True):
            for row, result in zip(batch.samples, results, strict=True):
                if isinstance(result, SolveError):
                    total.value[row] = -np.inf
                    self.failures.append(result)
                else:
                    for name, part in vars(result).items():
                        getattr(total, name)[row] += part
        return total

    def failed(self, batch: Batch, error: SolveError) -> SolveError:
        return self.located(batch, error)

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Evaluation | SolveError]:
        found = refine(partial(self._attempt, self.schedule[batch.conditions[0]], parameters, group), self.accuracy)
        return [Evaluation(*row) for row in zip(*vars(found).values(), strict=True)]

    def _blank(self, sets: int) -> Evaluation:
        size = self.model.solver.network.columns - 1
        shapes = (), (size,), (size, size), (len(self.histograms),)
        return Evaluation(*(np.zeros((sets, *shape)) for shape in shapes))

    def _attempt(
        self, schedule: dict[float, list[int]], parameters: np.ndarray, group: Group, accuracy: Accuracy
    ) -> tuple[Evaluation, Excess]:
        found, error = self._blank(len(parameters)), np.zeros(len(parameters))
        snapshots = self.model.solver.solve(parameters, np.array(list(schedule)), accuracy, group)
        for snapshot, indices in zip(snapshots, schedule.values(), strict=True):
            for index in indices:
                law = observe(self.model, self.histograms[index].assay, snapshot, parameters).gathered(group)
                error += self.add(found, index, law) * np.maximum(snapshot.lost[0, : len(parameters)] - TIGHTEST, 0)
        return found, Excess(float(error.max()) / (NATS_PER_TOLERANCE * self.tolerance))

    def add(self, found: Evaluation, index: int, law: Marginal) -> np.ndarray:
        """Add one histogram to `found`; returns the most that a unit of probability could change its value."""
        _, readings, counts, background = self.histograms[index]
        leverage, found.unexplained[:, index] = _score(
            *law, readings, counts, background, self.inlier_share, found.value, found.gradient
        )
        if law.block.shape[1] > 1:
            mixed = np.maximum(law.block[:, 0], 0) + (1 - self.inlier_share) * outlier_law(law.outcomes)[:, None]
            scaled = (law.block[:, 1:] / np.sqrt(mixed)[:, None]).transpose(2, 1, 0).copy()
            found.information[:] += counts.sum() * scaled @ scaled.transpose(0, 2, 1)
        return leverage


class MeanMatch(Likelihood):
    """Least squares of log(1 + mean reading). Unlike the likelihood, it has a slope far from the data."""

    def add(self, found: Evaluation, index: int, law: Marginal) -> np.ndarray:
        _, readings, counts, _ = self.histograms[index]
        moments = np.einsum("oq,ocl->lqc", law.outcomes, law.block)
        means, cells = np.maximum(moments[:, :, 0], 0), counts.sum()
        misses = np.log1p(counts @ readings / cells) - np.log1p(means)
        slopes = moments[:, :, 1:] / (1 + means[:, :, None])
        found.value[:] -= cells / 2 * np.square(misses).sum(axis=1)
        found.gradient[:] += cells * np.einsum("lq,lqj->lj", misses, slopes)
        found.information[:] += cells * slopes.transpose(0, 2, 1) @ slopes
        return np.zeros(len(means))


def _first_accuracy(tolerance: float, cells: int) -> Accuracy:
    """Errors in probabilities add up over the cells, so more cells need a tighter solve."""
    step = 0.3 * tolerance * min(1, math.sqrt(10_000 / cells))
    return Accuracy(step, max(min(tolerance, 0.1 * NATS_PER_TOLERANCE * tolerance / cells), TIGHTEST))


@kernel
def _score(
    outcomes: np.ndarray,
    block: np.ndarray,
    readings: np.ndarray,
    counts: np.ndarray,
    background: np.ndarray,
    inlier_share: float,
    value: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Walk the sorted `readings` and `outcomes` together, adding to `value` and `gradient`.

    Returns, for each lane, the largest count over its probability, and the unexplained cells.
    """
    leverage, unexplained, outcome = np.zeros(len(value)), np.zeros(len(value)), 0
    for reading in range(len(readings)):
        order = -1
        while outcome < len(outcomes):
            order = 0
            for quantity in range(readings.shape[1]):
                order = order or outcomes[outcome, quantity] - readings[reading, quantity]
            if order >= 0:
                break
            outcome += 1
        for lane in range(len(value)):
            explained = inlier_share * max(block[outcome, 0, lane], 0.0) if order == 0 else 0.0
            mixed = explained + background[reading]
            value[lane] += counts[reading] * math.log(mixed)
            unexplained[lane] += counts[reading] * (explained < background[reading])
            leverage[lane] = max(leverage[lane], counts[reading] / max(mixed, _REMOTE))
            for column in range(1, block.shape[1] if explained else 0):
                gradient[lane, column - 1] += counts[reading] * inlier_share * block[outcome, column, lane] / mixed
    return leverage, unexplained
