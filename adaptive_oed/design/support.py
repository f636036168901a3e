"""Which samples to take at all: branch and bound for the limits that are not convex.

Those are the fee per sample, the least cells per sample, the cap on time points and the gap between them.
Without them the search ends at its first node.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adaptive_oed.design.exchange import first_better, transfers
from adaptive_oed.design.limits import Limits
from adaptive_oed.design.objective import Objective
from adaptive_oed.design.weights import Solution, best_weights

GAP = 1e-4
# Counted in nodes, not seconds, so that the result does not depend on the machine.
FEWEST_NODES, MOST_NODES = 12, 300
MOST_RELOCATIONS = 20
RELOCATION_BATCHES = 16


def best_support(objective: Objective, limits: Limits, root: Solution) -> Solution:
    """Return the best allowed design found, in fractional cells, with a ceiling over all allowed designs.

    `root` is the optimum without the non-convex limits.
    """
    nothing = np.zeros(len(root.cells), dtype=bool)
    if _offender(root.cells, nothing, limits) is None:
        return root
    cells = limits.some_design()
    best = Solution(cells, float(objective.merit(cells)), math.inf)
    settled = -math.inf
    ticket = itertools.count()
    queue = [(-root.ceiling, next(ticket), nothing, nothing, root)]
    nodes = np.clip(objective.batch * (4 if objective.smooth else 1), FEWEST_NODES, MOST_NODES)
    while queue and nodes > 0 and -queue[0][0] > best.merit + GAP:
        bound, _, taken, barred, node = heapq.heappop(queue)
        # Dive: take the offending sample, and leave for later the branch that bars it.
        while region := limits.relaxed(taken, barred):
            if (taken | barred).any():
                start = region.rescaled(node.cells)
                node = best_weights(objective, region, start=start, to_beat=best.merit + GAP)
            nodes -= 1
            bound = max(bound, -node.ceiling)
            offender = _offender(node.cells, taken, limits)
            if offender is None and node.merit > best.merit:
                best = _relocate(objective, limits, node)
            if offender is None or -bound <= best.merit + GAP:
                settled = max(settled, -bound)
                break
            heapq.heappush(queue, (bound, next(ticket), taken, barred | offender, node))
            taken = taken | offender
    if best.cells is cells:
        best = _relocate(objective, limits, _reweigh(objective, limits, cells))
    return replace(best, ceiling=max(best.merit, settled, *(-entry[0] for entry in queue)))


def _offender(cells: np.ndarray, taken: np.ndarray, limits: Limits) -> np.ndarray | None:
    """Return a mask of the largest undecided sample that breaks a limit, or None."""
    undecided = (cells > 0) & ~taken
    # Any fraction of a single cell is left to rounding.
    offending = (limits.fee > 0) | ((cells < limits.least) & (limits.least > 1))
    if not limits.allows_times(cells):
        offending |= ~limits.times_used(taken)[limits.time_index]
    if not (offending := offending & undecided).any():
        return None
    return np.arange(len(cells)) == np.argmax(offending * cells * limits.price)


def _reweigh(objective: Objective, limits: Limits, cells: np.ndarray) -> Solution:
    region = limits.relaxed(cells > 0, cells == 0)
    return best_weights(objective, region) if region else Solution(cells, -math.inf, -math.inf)


def _relocate(objective: Objective, limits: Limits, best: Solution) -> Solution:
    """Move whole samples while that helps. On a fine grid, branching is slow to tell neighbours apart."""
    for _ in range(MOST_RELOCATIONS):
        cells = best.cells
        for move in _relocations(objective, limits, best.cells):
            cells = move
        if cells is best.cells or (moved := _reweigh(objective, limits, cells)).merit <= best.merit:
            break
        best = moved
    return best


def _relocations(objective: Objective, limits: Limits, cells: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ever better designs: each time point in turn moves, or one of its samples changes kind."""
    count = len(limits.times)
    for time in np.flatnonzero(limits.times_used(cells)):
        distance = np.abs(np.arange(count) - time)
        # Jumps by powers of two come first, in case there is no time to try every one.
        targets = np.lexsort((distance, distance & (distance - 1) != 0))[1:]
        trials = np.tile(cells.reshape(-1, count), (len(targets), 1, 1))
        trials[np.arange(len(targets)), :, targets] += trials[:, :, time]
        trials[:, :, time] = 0
        trials = trials.reshape(len(targets), len(cells))
        here = limits.time_index == time
        swaps = transfers(cells, limits, np.flatnonzero(here & (cells > 0)), np.flatnonzero(here), amounts=(np.inf,))
        trials = np.concatenate([swaps, trials[limits.allows(trials)]])
        if (better := first_better(objective, trials, objective.merit(cells), RELOCATION_BATCHES)) is not None:
            yield (cells := better)
