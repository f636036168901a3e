"""Any schedule, judged against the optimal one, an even one and random ones."""

import math
from dataclasses import replace

import numpy as np
import xarray as xr

from adaptive_oed.design.notes import identifiability_notes, search_notes
from adaptive_oed.design.objective import Objective
from adaptive_oed.design.precision import cells_to_match, variances
from adaptive_oed.design.problem import CANDIDATE, Problem, read_problem
from adaptive_oed.design.search import find_optimum
from adaptive_oed.errors import InputError, suggest
from adaptive_oed.study import Study

RANDOM_SCHEDULES = 31
JACKKNIFE_GROUPS = 16


def score_design(
    cells: xr.DataArray, information: xr.Dataset, study: Study, *, collected: np.ndarray | None = None
) -> xr.Dataset:
    """Compare `cells` (condition, assay, time) with other schedules of its size.

    Size is cost if the study has a budget, and otherwise cells. Other arguments are as for `choose_design`.
    Results run along `design`: given, optimal, uniform, and the median of some random schedules.
    Efficiency is Φ(design) / Φ(optimal).
    """
    problem = read_problem(information, study, collected)
    given = _on_candidates(cells, problem)
    amount = np.rint(given.sum()) if study.design.budget is None else problem.cost(given)
    optimum = find_optimum(problem, float(amount))
    objective, limits = optimum.objective, optimum.limits
    notes = search_notes(optimum) + identifiability_notes(problem, given)
    if not limits.allows(given):
        notes.append("The given schedule breaks limits of the study that the optimal one keeps.")
    elif objective.merit(given) > objective.merit(optimum.cells):
        optimum = replace(optimum, cells=given)

    draws = np.random.default_rng(study.design.seed).dirichlet(np.ones(len(given)), RANDOM_SCHEDULES)
    random = sorted(draws, key=lambda draw: float(objective.merit(limits.spread(draw))))[len(draws) // 2]
    even = np.ones_like(given)
    proportions = {"given": given, "optimal": optimum.cells, "uniform": even, "random": random}
    designs = np.array([given, optimum.cells, limits.spread(even), limits.spread(random)])
    efficiency = np.array([optimum.efficiency(design) for design in designs])
    variance = np.array([variances(problem.base + problem.measured(design)) for design in designs])
    return xr.Dataset(
        {
            "cells": (("design", *CANDIDATE), designs.reshape(-1, *problem.grid.shape)),
            "efficiency": ("design", efficiency),
            "efficiency_error": ("design", efficiency * _merit_error(objective, designs, reference=1)),
            "efficiency_bound": ("design", [optimum.bound(design) for design in designs]),
            "cells_to_match": ("design", [cells_to_match(optimum, shape) for shape in proportions.values()]),
            "predicted_sd": (("design", "parameter"), np.sqrt(variance.mean(axis=1))),
            "predicted_sd_error": (("design", "parameter"), _sd_error(variance)),
        },
        coords={"design": list(proportions), "parameter": list(study.unknowns), **problem.grid.coords},
        attrs=problem.attributes(notes),
    )


def _on_candidates(cells: xr.DataArray, problem: Problem) -> np.ndarray:
    """Return the schedule as (candidate,); what it leaves out, or leaves as NaN, has no cells."""
    if set(cells.dims) != set(CANDIDATE):
        raise InputError(f"the schedule has the dims {cells.dims}; expected {CANDIDATE}")
    cells = cells.fillna(0)
    if not (np.isfinite(cells) & (cells >= 0)).all() or cells.sum() < 1:
        raise InputError("the schedule must hold at least one cell, and no negative or infinite number")
    for dim in CANDIDATE:
        known = problem.grid.indexes[dim]
        for label, total in cells.sum(set(CANDIDATE) - {dim}).to_series().items():
            if total and label not in known:
                hint = "Add it to design.times." if dim == "time" else suggest(str(label), known)
                raise InputError(f"the schedule has cells at the unknown {dim} {label!r}. {hint}")
    return cells.reindex_like(problem.grid, fill_value=0).transpose(*CANDIDATE).values.ravel().astype(float)


def _merit_error(objective: Objective, designs: np.ndarray, *, reference: int) -> np.ndarray:
    """Return the jackknife standard error of each merit less the reference's; 0 for one sample."""
    samples = len(objective.information.base)
    groups = min(samples, JACKKNIFE_GROUPS)
    if groups == 1:
        return np.zeros(len(designs))
    kept = (np.arange(samples) * groups // samples != group for group in range(groups))
    merits = np.array([objective.of_samples(np.flatnonzero(mask)).merit(designs) for mask in kept])
    return math.sqrt(groups - 1) * (merits - merits[:, [reference]]).std(axis=0)


def _sd_error(variance: np.ndarray) -> np.ndarray:
    """Return the standard error of √mean over axis 1 of `variance`; infinite where that is."""
    finite = np.isfinite(variance).all(axis=1)
    variance = np.where(finite[:, None], variance, 1)
    error = variance.std(axis=1) / math.sqrt(max(variance.shape[1] - 1, 1))
    return np.where(finite, error / (2 * np.sqrt(variance.mean(axis=1))), np.inf)
