"""The likelihood of many parameter sets: solved in batches, and as exactly as their differences need."""

import math
from collections import defaultdict
from copy import copy
from functools import partial

import numpy as np

from adaptive_oed.data import Cells
from adaptive_oed.likelihood.histograms import NATS_PER_TOLERANCE, Evaluation, Histograms
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep, form_batches
from adaptive_oed.observation import observe
from adaptive_oed.study import Study
from hpc.accuracy import TIGHTEST, Accuracy, Excess, refine, tightened
from hpc.errors import SolveError
from hpc.group import Group
from hpc.ranks import Pool

# No solve is rougher than this, or little of the distribution would be left.
_ROUGHEST = 0.1


class Likelihood(Histograms, Sweep[Evaluation | SolveError]):
    """Gives gradients and information too if `model` has sensitivities."""

    def __init__(self, model: Model, study: Study, cells: Cells, *, tolerance: float | None = None) -> None:
        super().__init__(model, study, cells, tolerance or study.solver.tolerance)
        # For each condition and time, the indices of its histograms.
        self.schedule: dict[int, dict[float, list[int]]] = defaultdict(dict)
        for index, (condition, _, time) in sorted(enumerate(self.labels), key=lambda pair: pair[1][2]):
            self.schedule[model.conditions.index(condition)].setdefault(time, []).append(index)
        self.accuracy, self.refining = _first_accuracy(self.tolerance, cells.total), False
        self.failures: list[SolveError] = []

    def evaluate(self, theta: np.ndarray, pool: Pool) -> Evaluation:
        """Evaluate at each row of `theta`, in natural units. The errors met are added to `failures`."""
        rows = np.arange(len(theta))
        parts = {condition: self._blank(len(theta)) for condition in self.schedule}
        self._fill(parts, theta, dict.fromkeys(parts, rows), pool)
        # Differences matter, so a set far below the best may be off by a share of that distance.
        values = sum(part.value for part in parts.values())
        with np.errstate(invalid="ignore"):
            allowed = self.tolerance * (NATS_PER_TOLERANCE + np.max(values) - values)
        excess = np.array([part.error for part in parts.values()]) / allowed
        if (excess > 1).any():
            careful = copy(self)
            careful.refining, careful.accuracy = True, tightened(self.accuracy, Excess(np.median(excess[excess > 1])))
            careful._fill(parts, theta, {key: rows[own > 1] for key, own in zip(parts, excess, strict=True)}, pool)
        total = Evaluation(*(np.sum(arrays, axis=0) for arrays in zip(*parts.values(), strict=True)))
        # Condensed readings have fractional weights.
        return total._replace(unexplained=total.unexplained.round())

    def _fill(self, parts: dict[int, Evaluation], theta: np.ndarray, rows: dict[int, np.ndarray], pool: Pool) -> None:
        """Solve each condition's `rows`, and write the results into its part."""
        batches = [
            batch
            for key, own in rows.items()
            if len(own)
            for batch in form_batches(self.model, theta, own, [key], alike=True)
        ]
        for batch, results in zip(batches, self.run(pool, batches), strict=True):
            part = parts[batch.conditions[0]]
            for row, result in zip(batch.samples, results, strict=True):
                if isinstance(result, SolveError):
                    part.value[row] = -np.inf
                    self.failures.append(result)
                else:
                    for array, found in zip(part, result, strict=True):
                        array[row] = found

    def failed(self, batch: Batch, error: SolveError) -> SolveError:
        return self.located(batch, error)

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Evaluation | SolveError]:
        attempt = partial(self._attempt, self.schedule[batch.conditions[0]], parameters, group)
        found = refine(attempt, self.accuracy) if self.refining else attempt(self.accuracy)[0]
        return [Evaluation(*row) for row in zip(*found, strict=True)]

    def _blank(self, sets: int) -> Evaluation:
        size = self.model.solver.network.columns - 1
        shapes = (), (size,), (size, size), (len(self.histograms),), ()
        return Evaluation(*(np.zeros((sets, *shape)) for shape in shapes))

    def _attempt(
        self, schedule: dict[float, list[int]], parameters: np.ndarray, group: Group, accuracy: Accuracy
    ) -> tuple[Evaluation, Excess]:
        found = self._blank(len(parameters))
        snapshots = self.model.solver.solve(parameters, np.array(list(schedule)), accuracy, group)
        for snapshot, indices in zip(snapshots, schedule.values(), strict=True):
            for index in indices:
                laws = observe(self.model, self.histograms[index].assay, snapshot, parameters)
                for law in laws:
                    leverage = self.add(found.rows(law.lanes) if len(laws) > 1 else found, index, law)
                    found.error[law.lanes] += leverage * np.maximum(snapshot.lost[0, law.lanes] - TIGHTEST, 0)
        return found, Excess(float(found.error.max()) / (NATS_PER_TOLERANCE * self.tolerance))


def _first_accuracy(tolerance: float, cells: int) -> Accuracy:
    """Errors in probabilities add up over the cells, so more cells need a tighter solve."""
    step = 0.3 * tolerance * min(1, math.sqrt(10_000 / cells))
    loss = max(min(tolerance, 0.1 * NATS_PER_TOLERANCE * tolerance / cells), TIGHTEST)
    return Accuracy(min(step, _ROUGHEST), min(loss, _ROUGHEST), tails=True)
