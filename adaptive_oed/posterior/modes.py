"""Finds the posterior's modes by Fisher scoring from many starts, all in step so that they fill the lanes."""

import numpy as np

from adaptive_oed.posterior.density import Density, Points
from adaptive_oed.progress import progress

MOST_ITERATIONS = 150
# The longest step: in prior standard deviations, and in the logarithm of a rate.
LONGEST_STEP, LONGEST_LOG_STEP = 3.0, 1.0
# Two points closer than this many posterior standard deviations are climbing the same hill.
SAME_HILL = 1.0


def climb(density: Density, starts: np.ndarray, *, least_gain: float) -> Points:
    """Return the distinct points where scoring ends, best first; none if no start can be solved.

    Steps solve (curvature + damping·I)·step = gradient (Levenberg–Marquardt), with the damping set by a
    trust radius. A point stops once its next step promises less than `least_gain`.
    """
    points = density.expand(starts)
    points = points.take(np.isfinite(points.value))
    radii, moving = np.ones(len(points.value)), np.ones(len(points.value), bool)
    logarithmic = density.likelihood.model.logarithmic
    with progress("Search for the mode", len(radii), "starts") as advance:
        for _ in range(MOST_ITERATIONS):
            if not len(rows := np.flatnonzero(moving)):
                break
            here = points.take(rows)
            steps = np.array(list(map(_step, here.gradient, here.curvature, radii[rows])))
            steps /= np.maximum(
                np.abs(steps * density.slopes(here.scores) * logarithmic).max(axis=1) / LONGEST_LOG_STEP, 1
            )[:, None]
            promised = np.einsum("pi,pi->p", steps, here.gradient - np.einsum("pij,pj->pi", here.curvature, steps) / 2)
            there = density.expand(here.scores + steps)
            kept = (there.value - here.value) / np.maximum(promised, 1e-300)
            for array, new in zip(points, there, strict=True):
                array[rows[kept > 0]] = new[kept > 0]
            lengths = np.linalg.norm(steps, axis=1)
            radii[rows] = np.where(
                kept < 0.25,
                lengths * np.where(kept > 0, 0.5, 0.3),
                np.where(kept > 0.6, np.maximum(2 * lengths, radii[rows]), radii[rows]),
            )
            radii = np.minimum(radii, LONGEST_STEP)
            moving[rows[promised < least_gain]] = False
            distinct = _distinct(points)
            points, radii, moving = points.take(distinct), radii[distinct], moving[distinct]
            advance(len(rows) - int(moving.sum()))
    return points


def _step(gradient: np.ndarray, curvature: np.ndarray, radius: float) -> np.ndarray:
    """The best step of the quadratic model that is no longer than `radius`."""
    values, vectors = np.linalg.eigh(curvature)
    pull = vectors.T @ gradient
    dampings = np.append(0, np.geomspace(1e-9, 1, 100) * np.linalg.norm(pull) / radius)
    steps = pull / (np.maximum(values, 1) + dampings[:, None])
    return vectors @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius)]


def _distinct(points: Points) -> list[int]:
    """The points from best to worst, less those next to a better one."""
    kept: list[int] = []
    for row in np.argsort(-points.value, kind="stable"):
        gaps = points.scores[kept] - points.scores[row]
        if not (np.einsum("pi,pij,pj->p", gaps, points.curvature[kept], gaps) < SAME_HILL**2).any():
            kept.append(row)
    return kept
