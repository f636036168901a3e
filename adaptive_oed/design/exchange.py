"""Whole cells: rounding and exchange, or the greedy search of Fox, Neuert and Munsky (2020)."""

import numpy as np

from adaptive_oed.design.criteria import log_power_mean
from adaptive_oed.design.limits import Limits
from adaptive_oed.design.objective import SOFTNESS, Objective
from adaptive_oed.errors import InputError

# These bound the work, whatever the number of cells.
MOST_EXCHANGES = 40
MOST_POLISHES = 6
NEGLIGIBLE_GAP = 1e-4
MOST_BATCHES = 4
MOST_TRADERS = 32
MOST_GREEDY_STEPS = 1000


def round_cells(fractional: np.ndarray, limits: Limits) -> np.ndarray:
    """Round down, then spend what is left on the largest remainders."""
    cells = np.floor(fractional + 1e-9)
    for candidate in np.argsort(cells - fractional, kind="stable")[: np.count_nonzero(fractional > cells)]:
        cells[candidate] += 1
        if not limits.allows(cells, unfinished=True):
            cells[candidate] -= 1
    return cells


def exchange(objective: Objective, limits: Limits, cells: np.ndarray, ceiling: float) -> np.ndarray:
    """Move cells from one candidate to another, singly or as a whole sample, while that helps."""
    smooth = objective.softened(SOFTNESS[-1])
    for done in range(MOST_EXCHANGES):
        merit = objective.merit(cells)
        if done >= MOST_POLISHES and merit > ceiling - NEGLIGIBLE_GAP:
            break
        near = smooth.expand(cells)
        order = np.argsort(-near.gradient / limits.price, kind="stable")
        used, roomy = order[cells[order] > 0], order[cells[order] < limits.capacity[order]]
        givers, takers = used[-MOST_TRADERS:], roomy[:MOST_TRADERS]
        trials = transfers(cells, limits, givers, takers, amounts=(0, 1, 2, limits.least, np.inf))
        # Each φₛ lies under its tangent: that rules most trials out, and ranks the rest.
        growth = np.maximum(1 + (trials - cells) @ near.slopes.T, 1e-12)
        hopes = log_power_mean(near.merits + np.log(growth), objective.sample_order)
        trials = trials[np.argsort(-hopes, kind="stable")[: np.count_nonzero(hopes > merit)]]
        if (better := first_better(objective, trials, merit, MOST_BATCHES)) is None:
            break
        cells = better
    return cells


def transfers(
    cells: np.ndarray, limits: Limits, givers: np.ndarray, takers: np.ndarray, *, amounts: tuple[float, ...]
) -> np.ndarray:
    """Return the allowed designs where a giver loses one of `amounts` and a taker gets what that buys."""
    giver, taker, amount = (axis.ravel() for axis in np.meshgrid(givers, takers, np.unique(amounts)))
    left = limits.budget - limits.cost(cells) - limits.fee[taker] * (cells[taker] == 0)
    # At least enough to buy one of the taker's cells.
    amount = np.maximum(amount, -limits.affordable(left - limits.price[taker], limits.price[giver]))
    amount = np.where(amount > cells[giver] - limits.least, cells[giver], amount)
    left += amount * limits.price[giver] + limits.fee[giver] * (amount == cells[giver])
    bought = np.minimum(limits.affordable(left, limits.price[taker]), limits.most - cells[taker])
    moves = np.stack([giver * (amount > 0), taker, amount, bought])[:, (giver != taker) | (amount == 0)]
    giver, taker, amount, bought = np.unique(moves[:, moves[3] > 0], axis=1).astype(int)
    trials = np.tile(cells, (len(giver), 1))
    trials[np.arange(len(giver)), giver] -= amount
    trials[np.arange(len(giver)), taker] += bought
    return trials[limits.allows(trials)]


def first_better(objective: Objective, trials: np.ndarray, merit: np.ndarray, batches: int) -> np.ndarray | None:
    """Return the best trial of the first batch that beats `merit`, if one of the first `batches` does."""
    for start in range(0, len(trials), objective.batch)[:batches]:
        merits = objective.merit(trials[start : start + objective.batch])
        if merits.max() > merit + 1e-13 * (1 + abs(merit)):
            return trials[start + np.argmax(merits)]
    return None


def greedy(objective: Objective, limits: Limits) -> np.ndarray:
    """Add cells one at a time where they raise the merit most for their cost; in lots, beyond 1,000 cells."""
    lot = np.ceil(limits.budget / limits.price / MOST_GREEDY_STEPS)
    cells = np.zeros(len(lot))
    while True:
        left = limits.budget - limits.cost(cells) - limits.fee * (cells == 0)
        room = np.minimum(limits.affordable(left, limits.price), limits.most - cells)
        added = np.minimum(np.maximum(lot, limits.least - cells), room)
        trials = (cells + np.diag(added))[added > 0]
        if not len(trials := trials[limits.allows(trials, unfinished=True)]):
            break
        batches = np.split(trials, range(objective.batch, len(trials), objective.batch))
        gains = np.concatenate([objective.merit(batch) for batch in batches]) - objective.merit(cells)
        cells = trials[np.argmax(gains / (limits.cost(trials) - limits.cost(cells)))]
    if not limits.allows(cells):
        raise InputError(
            f"design.search: the greedy search placed only {cells.sum():,.0f} cells before the limits "
            "left it no move. Use search = 'exchange'"
        )
    return cells
