"""What a design buys: predicted errors, and the cells needed to reach a goal."""

import math
from collections.abc import Callable

import numpy as np

from adaptive_oed.design.problem import MOST_CELLS, Problem
from adaptive_oed.design.search import Optimum
from adaptive_oed.design.whitening import NULL, inverse_root, spectrum


def variances(information: np.ndarray) -> np.ndarray:
    """Return the diagonal (..., P) of the inverse; infinite for a parameter that cannot be identified."""
    values, vectors, scale = spectrum(information)
    lost = (vectors**2 * (values <= NULL)[..., None, :]).sum(axis=-1) > 1e-10
    return np.where(lost, np.inf, (inverse_root(values, vectors, scale) ** 2).sum(axis=-2))


def predicted_sd(information: np.ndarray) -> np.ndarray:
    """Return the root of each parameter's variance, averaged over the samples of `information`."""
    return np.sqrt(variances(information).mean(axis=0))


def cells_to_match(optimum: Optimum, proportions: np.ndarray) -> float:
    """Return how many cells in these `proportions` are as good as the optimum; infinity if no number is."""
    objective, total, shape = optimum.objective, optimum.cells.sum(), proportions / proportions.sum()
    if optimum.singular(total * shape):
        return math.inf
    goal = objective.merit(optimum.cells) - 1e-12
    return _fewest(lambda cells: bool(objective.merit(cells * shape) >= goal), total)


def cells_for_target(problem: Problem, cells: np.ndarray) -> float:
    """Return how many cells, in the proportions of `cells`, meet `target_sd`; infinity if no number does."""
    base, per_cell = problem.base, problem.measured(cells / cells.sum())
    return _fewest(lambda total: meets_target(problem, base + total * per_cell), cells.sum())


def meets_target(problem: Problem, information: np.ndarray) -> bool:
    targets = problem.study.design.target_sd or {}
    limits = np.array([targets.get(name, np.inf) for name in problem.study.unknowns])
    return bool((predicted_sd(information) <= limits * (1 + 1e-12)).all())


def _fewest(enough: Callable[[float], bool], guess: float) -> float:
    """Return the least whole number that is `enough`, to six digits."""
    low, high = 0, math.ceil(guess)
    while not enough(high):
        if high >= MOST_CELLS:
            return math.inf
        low, high = high, min(8 * high, MOST_CELLS)
    while high - low > max(1, 1e-6 * high):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return float(high)
