"""The best design in fractional cells, by Newton's method, with a bound on what any design can reach.

Φ is concave, so it lies under its tangent: Φ(m) ≤ Φ(n) (1 + ∇ln Φ(n) · (m − n)) for all m. The largest
right-hand side over the region is the ceiling; it meets Φ(n) at the optimum (the equivalence theorem).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from adaptive_oed.design.objective import SOFTNESS, Objective
from adaptive_oed.design.region import Region, best_step

TOLERANCE = 1e-7
CLOSE = 2e-4
MOST_STEPS = 100
MOST_HALVINGS = 30
# Up to this many candidates all enter the first Newton step; beyond, the most promising join a few at a time.
FEW_CANDIDATES = 40
ENTRANTS = 16


@dataclass(frozen=True)
class Solution:
    cells: np.ndarray
    merit: float
    ceiling: float  # no design has a higher merit, if the objective is concave


def best_weights(
    objective: Objective, region: Region, *, start: np.ndarray | None = None, to_beat: float = -math.inf
) -> Solution:
    """Maximise the merit over `region`. Gives up once the ceiling is under `to_beat`."""
    cells = _sparse_start(objective.softened(SOFTNESS[0]), region) if start is None else start
    ceiling = math.inf
    for stage, tolerance in _stages(objective):
        if stage.ridge < objective.softened(SOFTNESS[-1]).ridge and objective.merit(cells) > ceiling - CLOSE:
            break
        for _ in range(MOST_STEPS):
            near = stage.expand(cells)
            gradient = near.gradient
            gap = max(gradient @ (region.best_corner(gradient) - cells), 0)
            ceiling = min(ceiling, near.merit + math.log1p(gap))
            # Relative to the new cells' share of the information, or a strong prior would make any design do.
            if gap <= tolerance * abs(gradient @ cells) or (objective.concave and ceiling < to_beat):
                break
            moving = _working_set(gradient, cells, region)
            unit = region.budget / region.price[moving]
            low, high = ((bound - cells)[moving] / unit for bound in (region.lower, region.upper))
            curvature = near.curvature(moving) * np.outer(unit, unit)
            step = np.zeros_like(cells)
            step[moving] = unit * best_step(gradient[moving] * unit, curvature, low, high)
            if (better := _backtrack(stage, region, cells, step, near.merit, gradient @ step)) is None:
                break
            cells = better
    merit = float(objective.merit(cells))
    return Solution(cells, merit, ceiling if objective.concave else merit)


def _stages(objective: Objective) -> list[tuple[Objective, float]]:
    """Return ever sharper smooth objectives, each with the gap at which to leave it."""
    if objective.smooth:
        return [(objective, TOLERANCE)]
    stages = [(objective.softened(softness), softness) for softness in SOFTNESS.tolist()]
    if objective.information.nuisance:
        # Needed only where the even schedule, which the ridge is a share of, far outdoes the best one.
        last, tolerance = stages[-1]
        stages += [(replace(last, ridge=last.ridge / 10**power), tolerance) for power in range(1, 5)]
    return stages


def _sparse_start(objective: Objective, region: Region) -> np.ndarray:
    """Return the mean of a few Frank–Wolfe corners: each supplies the information that the others lack."""
    centre = region.centre()
    if np.count_nonzero(centre) <= FEW_CANDIDATES:
        return centre
    corners: list[np.ndarray] = []
    for _ in range(objective.information.base.shape[-1] + 2):
        gradient = objective.expand(np.mean([centre, *corners], axis=0)).gradient
        if not gradient.any():
            return centre
        corners.append(region.best_corner(gradient))
    return _snap(np.mean(corners, axis=0), region)


def _working_set(gradient: np.ndarray, cells: np.ndarray, region: Region) -> np.ndarray:
    """Return the candidates between their bounds, and those that pull hardest away from one."""
    order = np.argsort(-gradient / region.price, kind="stable")
    can_rise, can_fall = (cells < region.upper)[order], (cells > region.lower)[order]
    entering, leaving = order[can_rise & ~can_fall], order[can_fall & ~can_rise]
    return np.concatenate([order[can_rise & can_fall], entering[:ENTRANTS], leaving[-ENTRANTS:]])


def _backtrack(
    objective: Objective, region: Region, cells: np.ndarray, step: np.ndarray, merit: float, slope: float
) -> np.ndarray | None:
    rounding = 1e-15 * (1 + abs(merit))
    for length in 0.5 ** np.arange(MOST_HALVINGS):
        trial = _snap(cells + length * step, region)
        # A full step may gain less than rounding and still sharpen the gradient, and with it the ceiling.
        if (length < 1 and length * slope < rounding) or np.array_equal(trial, cells):
            break
        if objective.merit(trial) >= merit + 0.1 * length * slope - rounding:
            return trial
    return None


def _snap(cells: np.ndarray, region: Region) -> np.ndarray:
    """Put on its bound whatever is there but for rounding."""
    rounding = 1e-14 * region.budget / region.price
    cells = np.where(cells < region.lower + rounding, region.lower, cells)
    return np.where(cells > region.upper - rounding, region.upper, cells)
