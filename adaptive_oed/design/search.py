"""The whole search: optimal weights, then the choice of samples, then whole cells."""

from dataclasses import dataclass, replace

import numpy as np

from adaptive_oed.design.criteria import log_power_mean
from adaptive_oed.design.exchange import exchange, greedy, round_cells
from adaptive_oed.design.limits import Limits
from adaptive_oed.design.objective import Objective
from adaptive_oed.design.problem import Problem
from adaptive_oed.design.support import best_support
from adaptive_oed.design.weights import Solution, best_weights

RESTARTS = 4


@dataclass(frozen=True)
class Optimum:
    objective: Objective
    limits: Limits
    covered: np.ndarray  # (sample,): those that the objective covers
    fractional: Solution  # its ceiling holds for every allowed design
    cells: np.ndarray


def find_optimum(problem: Problem, amount: float) -> Optimum:
    """Return the best design for `amount`: money if the study has a budget, and otherwise cells."""
    settings, limits = problem.study.design, problem.limits(amount)
    fallback = limits.some_design()
    nothing = np.zeros(len(fallback), dtype=bool)
    region = limits.relaxed(nothing, nothing)
    assert region, "an allowed design exists"
    objective, covered = problem.objective(region.centre().sum())

    relative = settings.over_prior == "maximin-efficiency"
    own = []
    if relative or not objective.concave:
        own = [best_weights(objective.of_sample(sample), region) for sample in range(covered.sum())]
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

    if settings.search == "greedy":
        cells = greedy(objective, limits)
    else:
        cells = round_cells(fractional.cells, limits)
        cells = exchange(objective, limits, cells if limits.allows(cells) and cells.any() else fallback)
    return Optimum(objective, limits, covered, fractional, cells)
