"""The whole search: optimal weights, then the choice of samples, then whole cells."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adaptive_oed.design.criteria import log_power_mean
from adaptive_oed.design.exchange import exchange, greedy, round_cells
from adaptive_oed.design.limits import Limits
from adaptive_oed.design.objective import Objective
from adaptive_oed.design.problem import Problem
from adaptive_oed.design.region import Region
from adaptive_oed.design.support import best_support
from adaptive_oed.design.weights import Solution, best_weights

RESTARTS = 4


@dataclass(frozen=True)
class Optimum:
    problem: Problem
    objective: Objective
    limits: Limits
    covered: np.ndarray  # (sample,): those that the objective covers
    fractional: Solution  # its ceiling holds for every allowed design
    cells: np.ndarray

    def singular(self, cells: np.ndarray) -> bool:
        """Return whether Φ(cells) is really 0, which the objective's ridge hides."""
        # The test of rank alone would also catch a combination that is on its threshold for every design.
        if self.objective.sample_order > 0 or not self.objective.leans_on_ridge(cells):
            return False
        rank = self.problem.whitened(self.problem.measured(cells)[:, None], 1).rank
        return bool((rank[self.covered] < self.objective.information.rank).any())

    def merit(self, cells: np.ndarray) -> float:
        return -math.inf if self.singular(cells) else float(self.objective.merit(cells))

    def efficiency(self, cells: np.ndarray) -> float:
        """Return Φ(cells) against that of the whole cells found."""
        return math.exp(self.merit(cells) - self.objective.merit(self.cells))

    def bound(self, cells: np.ndarray) -> float:
        """Return a lower bound on Φ(cells) against that of any allowed design."""
        return math.exp(min(self.merit(cells) - self.fractional.ceiling, 0))


def find_optimum(problem: Problem, amount: float) -> Optimum:
    """Return the best design for `amount`: money if the study has a budget, and otherwise cells."""
    settings, limits = problem.study.design, problem.limits(amount)
    region = _whole_region(limits)
    objective, covered = problem.objective(region.centre().sum())

    relative = settings.over_prior == "maximin-efficiency"
    own = []
    if relative or not objective.concave:
        own = [best_weights(objective.of_samples(one), region) for one in np.arange(covered.sum())[:, None]]
    if relative:
        objective = replace(objective, offset=np.array([best.merit for best in own]))

    root = best_weights(objective, region)
    if not objective.concave:
        # The samples with the largest determinants dominate the mean, and each may have a peak of its own.
        leaders = sorted(own, key=lambda best: -best.merit)[:RESTARTS]
        peaks = [root, *(best_weights(objective, region, start=best.cells) for best in leaders)]
        root = max(peaks, key=lambda peak: peak.merit)
    fractional = best_support(objective, limits, root)
    if not objective.concave:
        ceiling = log_power_mean(np.array([best.ceiling for best in own]), objective.sample_order)
        fractional = replace(fractional, ceiling=float(ceiling))

    cells = greedy(objective, limits) if settings.search == "greedy" else _whole(objective, limits, fractional)
    return Optimum(problem, objective, limits, covered, fractional, cells)


def optimise(objective: Objective, limits: Limits) -> tuple[Solution, np.ndarray]:
    """Return the best fractional and whole cells for an objective that is already set up."""
    fractional = best_support(objective, limits, best_weights(objective, _whole_region(limits)))
    return fractional, _whole(objective, limits, fractional)


def _whole_region(limits: Limits) -> Region:
    nothing = np.zeros(len(limits.some_design()), dtype=bool)
    region = limits.relaxed(nothing, nothing)
    assert region, "an allowed design exists"
    return region


def _whole(objective: Objective, limits: Limits, fractional: Solution) -> np.ndarray:
    cells = round_cells(fractional.cells, limits)
    cells = cells if limits.allows(cells) and cells.any() else limits.some_design()
    return exchange(objective, limits, cells, fractional.ceiling)
