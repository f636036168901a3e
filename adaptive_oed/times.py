"""The times at which cells may be measured."""

import numpy as np

from adaptive_oed.errors import InputError
from adaptive_oed.study import Study
from hpc.ranks import Pool

WINDOW_STEPS = 40
_ZOOM = 5


def candidate_times(study: Study, pool: Pool) -> np.ndarray:
    """The study's own times, or an even grid over its window."""
    if study.design.times:
        return np.array(study.design.times)
    if study.design.window:
        return np.linspace(*study.design.window, WINDOW_STEPS + 1)
    raise InputError("design: give times or window")


def closer_times(grid: np.ndarray, chosen: np.ndarray, refinement: int) -> np.ndarray:
    """The even `grid`, and finer ones that span a step of the last refinement around each `chosen` time."""
    step = (grid[1] - grid[0]) / _ZOOM ** (refinement + 1)
    near = (chosen[:, None] + step * np.arange(-_ZOOM + 1, _ZOOM)).ravel()
    places = np.unique(np.round((np.append(grid, near.clip(grid[0], grid[-1])) - grid[0]) / step))
    return np.array([float(f"{time:.12g}") for time in grid[0] + places * step])
