"""The merit of samples at any times, from the information and its time derivative at some *nodes*."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from adaptive_oed.design.objective import Objective
from adaptive_oed.design.search import Optimum


class Schedule(NamedTuple):
    """Sample i takes `cells[i]` at `times[slots[i]]`. Its *kind* numbers its condition and assay."""

    times: np.ndarray
    slots: np.ndarray
    kinds: np.ndarray
    cells: np.ndarray

    @staticmethod
    def of(cells: np.ndarray, times: np.ndarray) -> "Schedule":
        """From `cells` (candidate,) on a grid of `times`."""
        kinds, places = np.nonzero(cells.reshape(-1, len(times)))
        used, slots = np.unique(places, return_inverse=True)
        return Schedule(times[used], slots, kinds, cells[cells > 0])

    def on_grid(self, times: np.ndarray, candidates: int) -> np.ndarray:
        """Invert `of`, for a grid that holds this schedule's times."""
        places = self.kinds * len(times) + np.searchsorted(times, self.times)[self.slots]
        return np.bincount(places, self.cells, candidates)


@dataclass(frozen=True)
class Curves:
    """Cubic Hermite curves through whitened `values` and `slopes`, each (kind, node, sample, P, P)."""

    objective: Objective
    nodes: np.ndarray
    values: np.ndarray
    slopes: np.ndarray

    @staticmethod
    def of(optimum: Optimum, fim: np.ndarray, slopes: np.ndarray, nodes: np.ndarray) -> "Curves":
        """Take `optimum`'s criterion. `fim` and `slopes` are (sample, condition, assay, node, P, P)."""
        rows = optimum.objective.information.rows

        def whitened(matrices: np.ndarray) -> np.ndarray:
            matrices = optimum.problem.averaged(matrices)[optimum.covered]
            matrices = matrices.reshape(len(rows), -1, *matrices.shape[3:])
            return rows @ np.moveaxis(matrices, 0, 2) @ rows.mT

        return Curves(optimum.objective, nodes, whitened(fim), whitened(slopes))

    def softened(self, softness: float) -> Self:
        return self if self.objective.smooth else replace(self, objective=self.objective.softened(softness))

    def merit(self, schedule: Schedule) -> float:
        return float(self._over(self._at(schedule)[0]).merit(schedule.cells))

    def expand(self, schedule: Schedule) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the merit, and its derivatives by the times and by the cells."""
        # The merit's slope is linear in a candidate's matrix, so dF/dt can pose as one that has no cells.
        objective = self._over(np.concatenate(self._at(schedule)))
        near = objective.expand(np.append(schedule.cells, 0 * schedule.cells))
        by_cells, by_time = np.split(near.gradient, 2)
        return near.merit, np.bincount(schedule.slots, schedule.cells * by_time), by_cells

    def _over(self, fim: np.ndarray) -> Objective:
        return replace(self.objective, information=replace(self.objective.information, fim=fim))

    def _at(self, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
        """F and dF/dt of each sample of the schedule."""
        times, kinds = schedule.times[schedule.slots], schedule.kinds
        left = np.searchsorted(self.nodes[1:-1], times)
        width = np.diff(self.nodes)[left, None, None, None]
        x = (times - self.nodes[left])[:, None, None, None] / width
        start, first = self.values[kinds, left], width * self.slopes[kinds, left]
        rise, last = self.values[kinds, left + 1] - start, width * self.slopes[kinds, left + 1]
        second, third = 3 * rise - 2 * first - last, first + last - 2 * rise
        return start + x * (first + x * (second + x * third)), (first + x * (2 * second + 3 * x * third)) / width
