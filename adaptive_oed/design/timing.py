"""Gradient search for the best times, from many starts, and the best equidistant ones."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy import optimize

from adaptive_oed.design.curves import Curves, Schedule
from adaptive_oed.design.limits import Limits

STARTS = 12
MOST_STEPS = 80
# Times merge if that costs less merit than this.
MERGING_LOSS = 1e-5
_SCANNED_INTERVALS = 100


def best_times(curves: Curves, start: Schedule, limits: Limits, random: np.random.Generator) -> Schedule:
    """Move the times and fractional cells of the allowed schedule `start`, keeping its pattern of samples."""
    count = len(start.times)
    # The nodes crowd where the information changes fast, and so do the starts.
    draws = np.sort(random.uniform(0, len(curves.nodes) - 1, (STARTS - 1, count)))
    starts = [start.times, *np.interp(draws, np.arange(len(curves.nodes)), curves.nodes)]
    peaks = [_climb(curves.softened(1e-2), start._replace(times=times), limits) for times in starts]
    best = max([start, *filter(None, peaks)], key=curves.merit)
    for _ in range(count):
        if (moved := _relocate(curves, best, limits)) is best:
            break
        best = max(moved, _climb(curves.softened(1e-2), moved, limits) or moved, key=curves.merit)
    for softness in (1e-3, 1e-5):
        best = max(best, _climb(curves.softened(softness), best, limits) or best, key=curves.merit)
    return best if limits.gap else _merge(curves, best)


def _climb(curves: Curves, start: Schedule, limits: Limits) -> Schedule | None:
    """Sequential quadratic programming on the times and shares of the money. None if it breaks a limit."""
    (first, last), count = curves.nodes[[0, -1]], len(start.times)
    price = limits.price[start.kinds * len(limits.times)]
    unit = np.append(np.full(count, last - first), start.cells @ price / price)
    # Or a strong prior would flatten the merit so far that any schedule passed for a peak.
    scale = max(curves.expand(start)[2] @ start.cells, 1e-12)

    def schedule(point: np.ndarray) -> Schedule:
        times, cells = np.split(point * unit, [count])
        return start._replace(times=times.clip(first, last), cells=cells)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        merit, by_time, by_cells = curves.expand(schedule(point))
        return -merit / scale, -np.append(by_time, by_cells) * unit / scale

    low, high = (np.repeat(ends, [count, len(price)]) / unit for ends in ([first, limits.least], [last, limits.most]))
    # A little more than the gap, so that it survives rounding.
    gap = limits.gap * (1 + 1e-5) / (last - first)
    rules = [optimize.LinearConstraint(np.arange(len(unit)) >= count, 1, 1)]
    if count > 1:
        rules.append(optimize.LinearConstraint(np.diff(np.eye(count, len(unit)), axis=0), gap))
    point = optimize.minimize(
        loss,
        np.append(start.times, start.cells) / unit,
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(low, high),
        constraints=rules,
        options={"maxiter": MOST_STEPS, "ftol": 1e-9},
    ).x
    allowed = abs(point[count:].sum() - 1) < 1e-6 and (np.diff(point[:count]) > gap * (1 - 5e-6) - 1e-12).all()
    return schedule(point) if allowed else None


def _relocate(curves: Curves, schedule: Schedule, limits: Limits) -> Schedule:
    """Move one time to another peak, if that helps: of many random times, some start on a lesser one."""
    beside = np.add.outer(schedule.times, [-limits.gap, limits.gap]).clip(*curves.nodes[[0, -1]])
    best, merit = schedule, curves.merit(schedule) + MERGING_LOSS
    for slot, target in product(range(len(schedule.times)), np.union1d(curves.nodes[::3], beside)):
        times = np.where(np.arange(len(schedule.times)) == slot, target, schedule.times)
        order = np.argsort(times, kind="stable")
        trial = schedule._replace(times=times[order], slots=np.argsort(order)[schedule.slots])
        if not limits.too_close(np.diff(trial.times)).any() and (value := curves.merit(trial)) > merit:
            best, merit = trial, value
    return best


def _merge(curves: Curves, schedule: Schedule) -> Schedule:
    """Make neighbouring times coincide, at their weighted mean, wherever that is as good."""
    least = curves.merit(schedule) - MERGING_LOSS
    weights = np.bincount(schedule.slots, schedule.cells)
    for slot in range(1, len(weights)):
        both = np.isin(schedule.times, schedule.times[slot - 1 : slot + 1])
        times = np.where(both, np.average(schedule.times[both], weights=weights[both]), schedule.times)
        if curves.merit(trial := schedule._replace(times=times)) >= least:
            schedule = trial
    return schedule


def best_equidistant(curves: Curves, model: Schedule, count: int, limits: Limits) -> Schedule:
    """Equal cells at start + kΔ, k = 1 … `count`, for the best Δ. Each time mixes kinds as `model` does."""
    first, last = curves.nodes[[0, -1]]
    kinds, index = np.unique(model.kinds, return_inverse=True)
    slots, every = np.repeat(np.arange(count), len(kinds)), np.tile(kinds, count)
    own = every * len(limits.times)
    paying = replace(limits, price=limits.price[own], fee=limits.fee[own])
    cells = paying.spread(np.tile(np.bincount(index, model.cells), count))

    def schedule(interval: float) -> Schedule:
        return Schedule(np.minimum(first + interval * np.arange(1, count + 1), last), slots, every, cells)

    def loss(interval: float) -> float:
        return -curves.merit(schedule(interval))

    widest = (last - first) / count
    scan = np.geomspace(np.clip(limits.gap, widest / 1000, widest), widest, _SCANNED_INTERVALS)
    place = int(np.argmin([loss(interval) for interval in scan]))
    bounds = scan[max(place - 1, 0) : place + 2][[0, -1]]
    found = optimize.minimize_scalar(loss, bounds=np.sort(bounds), options={"xatol": 1e-6 * widest}).x
    return schedule(min(found, scan[place], key=loss))
