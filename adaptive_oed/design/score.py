"""Any schedule, judged against the optimal one, an even one and random ones."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from adaptive_oed.design.criteria import CRITERIA
from adaptive_oed.design.notes import identifiability_notes, search_notes
from adaptive_oed.design.objective import Objective
from adaptive_oed.design.precision import cells_to_match, predicted_sd, variances
from adaptive_oed.design.problem import CANDIDATE, Problem, read_problem
from adaptive_oed.design.search import Optimum, find_optimum
from adaptive_oed.errors import InputError, suggest
from adaptive_oed.study import Study

RANDOM_SCHEDULES = 31
JACKKNIFE_GROUPS = 16


def score_design(
    cells: xr.DataArray,
    information: xr.Dataset,
    study: Study,
    *,
    collected: np.ndarray | None = None,
    optimal: xr.DataArray | None = None,
) -> xr.Dataset:
    """Compare `cells` (condition, assay, time) with other schedules of its size.

    Size is cost if the study has a budget, and otherwise cells. Other arguments are as for `choose_design`.
    Results run along `design`: given, optimal, uniform, and the median of some random schedules.
    Efficiency is Φ(design) / Φ(optimal). Pass as `optimal` a design chosen on other parameter samples,
    or the best for these samples is taken, which flatters it.
    """
    problem = read_problem(information, study, collected)
    given = on_candidates(cells, problem)
    amount = np.rint(given.sum()) if study.design.budget is None else problem.cost(given)
    optimum = find_optimum(problem, float(amount))
    objective, limits = optimum.objective, optimum.limits
    notes = search_notes(optimum) + identifiability_notes(problem, given)
    if not limits.allows(given):
        notes.append("The given schedule breaks limits of the study that the optimal one keeps.")
    if optimal is not None:
        optimum = replace(optimum, cells=on_candidates(optimal, problem))
    elif limits.allows(given) and objective.merit(given) > objective.merit(optimum.cells):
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
            "efficiency_error": ("design", efficiency * _merit_error(optimum, designs, reference=1)),
            "efficiency_bound": ("design", [optimum.bound(design) for design in designs]),
            "cells_to_match": ("design", [cells_to_match(optimum, shape) for shape in proportions.values()]),
            "predicted_sd": (("design", "parameter"), np.sqrt(variance.mean(axis=1))),
            "predicted_sd_error": (("design", "parameter"), _sd_error(variance)),
        },
        coords={"design": list(proportions), "parameter": list(study.unknowns), **problem.grid.coords},
        attrs=problem.attributes(notes),
    )


def describe_schedule(cells: xr.DataArray, information: xr.Dataset, study: Study) -> xr.Dataset:
    """Return `cells`, `criterion_value` and `predicted_sd` as `choose_design` does, for a fixed schedule."""
    problem, criterion = read_problem(information, study, None), CRITERIA[study.design.criterion]
    given = on_candidates(cells, problem)
    objective = problem.objective(given.sum())[0]
    value = criterion.classical(objective.merit(given), objective.size)
    return xr.Dataset(
        {
            "cells": problem.on_grid(given.astype(np.int64)),
            "criterion_value": ((), value, {"long_name": criterion.name}),
            "predicted_sd": ("parameter", predicted_sd(problem.base + problem.measured(given))),
        },
        coords={"parameter": list(study.unknowns)},
        attrs=problem.attributes(identifiability_notes(problem, given)),
    )


def schedule_cells(schedule: pd.DataFrame) -> xr.DataArray:
    """Invert `design_table`. Rows of the same candidate add up."""
    totals = schedule[schedule["cells"] > 0].groupby(list(CANDIDATE))["cells"].sum()
    return totals.to_xarray().fillna(0).astype(np.int64)


def on_candidates(cells: xr.DataArray, problem: Problem) -> np.ndarray:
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


def _merit_error(optimum: Optimum, designs: np.ndarray, *, reference: int) -> np.ndarray:
    """Return the jackknife standard error of each merit less the reference's; 0 for one sample."""
    problem, objective = optimum.problem, optimum.objective
    samples = len(problem.fim) if problem.averages else len(objective.information.base)

    def over(kept: np.ndarray) -> Objective:
        if not problem.averages:
            return objective.of_samples(kept)
        part = replace(problem, fim=problem.fim[kept], collected=problem.collected[kept])
        return part.objective(designs[reference].sum())[0]

    groups = min(samples, JACKKNIFE_GROUPS)
    if groups == 1:
        return np.zeros(len(designs))
    kept = (np.arange(samples) * groups // samples != group for group in range(groups))
    merits = np.array([over(np.flatnonzero(mask)).merit(designs) for mask in kept])
    return math.sqrt(groups - 1) * (merits - merits[:, [reference]]).std(axis=0)


def _sd_error(variance: np.ndarray) -> np.ndarray:
    """Return the standard error of √mean over axis 1 of `variance`; infinite where that is."""
    finite = np.isfinite(variance).all(axis=1)
    variance = np.where(finite[:, None], variance, 1)
    error = variance.std(axis=1) / math.sqrt(max(variance.shape[1] - 1, 1))
    return np.where(finite, error / (2 * np.sqrt(variance.mean(axis=1))), np.inf)
