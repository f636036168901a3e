"""The best design for a study, as a labelled dataset."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from adaptive_oed.design.criteria import CRITERIA
from adaptive_oed.design.notes import identifiability_notes, search_notes
from adaptive_oed.design.precision import cells_for_target, cells_to_match, meets_target, predicted_sd
from adaptive_oed.design.problem import CANDIDATE, Problem, read_problem
from adaptive_oed.design.search import Optimum, find_optimum
from adaptive_oed.errors import InputError
from adaptive_oed.study import Study

FIRST_GUESS = 1000
MOST_RESIZINGS = 20


def choose_design(
    information: xr.Dataset, study: Study, *, collected: np.ndarray | None = None
) -> xr.Dataset:
    """Return the whole cells n that make best the study's criterion of prior + collected + Σ nᵢ Fᵢ.

    `information["fim"]` is per cell, with dims (sample, condition, assay, time, parameter, parameter2).
    `collected` (sample, parameter, parameter2) is the information of the cells already measured.
    `docs/design.md` lists the variables of the result.
    """
    problem, settings = read_problem(information, study, collected), study.design
    if amount := settings.cells or settings.budget:
        return _describe(problem, find_optimum(problem, amount))
    if settings.target_sd:
        return _describe(problem, _size_for_target(problem))
    raise InputError("design: give cells, budget or target_sd, as in cells = 1000")


def design_table(design: xr.Dataset) -> pd.DataFrame:
    """Return the samples to take, in the columns condition, assay, time and cells."""
    table = design["cells"].transpose(*CANDIDATE).to_series().reset_index()
    return table[table["cells"] > 0].reset_index(drop=True)


def _size_for_target(problem: Problem) -> Optimum:
    """Alternate between the best proportions for a number of cells, and the number that they need."""
    limits = problem.limits(FIRST_GUESS)
    room = len(limits.roomiest) * limits.most
    total, tried = float(min(FIRST_GUESS, room)), {}
    for _ in range(MOST_RESIZINGS):
        # The least number, from `total` up, that splits into allowed samples.
        total = max(total, limits.least * max(1, math.ceil(total / limits.most)))
        if total in tried:
            break
        tried[total] = optimum = find_optimum(problem, total)
        if math.isinf(total := min(cells_for_target(problem, optimum.cells), room)):
            break
    for total in sorted(tried):
        if meets_target(problem, problem.base + problem.measured(tried[total].cells)):
            return tried[total]
    reached = predicted_sd(problem.base + problem.measured(tried[max(tried)].cells))
    targets = problem.study.design.target_sd or {}
    errors = [
        f"{name} {sd:.3g}"
        for name, sd in zip(problem.study.unknowns, reached, strict=True)
        if name in targets
    ]
    remedy = "Raise max_cells_per_sample" if max(tried) == room else "Add times, conditions or assays"
    raise InputError(
        f"design.target_sd is out of reach: {max(tried):,.0f} cells give {', '.join(errors)}. {remedy}, "
        "or loosen the target"
    )


def _describe(problem: Problem, optimum: Optimum) -> xr.Dataset:
    settings, objective, cells = problem.study.design, optimum.objective, optimum.cells
    fractional, criterion = optimum.fractional, CRITERIA[settings.criterion]
    merit, even = float(objective.merit(cells)), optimum.limits.spread(np.ones_like(cells))
    price, fee = problem.costs()
    notes = search_notes(problem, optimum) + identifiability_notes(problem, cells)
    relative = settings.over_prior == "maximin-efficiency"
    design = xr.Dataset(
        {
            "cells": problem.on_grid(cells.astype(np.int64)),
            "weights": problem.on_grid(fractional.cells / fractional.cells.sum()),
            "efficiency_bound": math.exp(min(merit - fractional.ceiling, 0)),
            "weights_efficiency_bound": math.exp(min(fractional.merit - fractional.ceiling, 0)),
            "criterion_value": math.exp(merit)
            if relative
            else criterion.classical(np.array(merit), objective.size),
            "predicted_sd": ("parameter", predicted_sd(problem.base + problem.measured(cells))),
            "uniform_efficiency": np.exp(objective.merit(even) - merit),
            "uniform_cells_to_match": cells_to_match(objective, np.ones_like(cells) * cells.mean(), merit),
            "cost": cells @ price + (cells > 0) @ fee,
        },
        coords={"parameter": list(problem.study.unknowns)},
        attrs={"criterion": settings.criterion, "over_prior": settings.over_prior, "notes": "\n".join(notes)},
    )
    design["criterion_value"].attrs["long_name"] = "worst efficiency" if relative else criterion.name
    if settings.over_prior != "expected-fim":
        merits = objective.sample_merits(cells)
        design.coords["sample"] = samples = np.flatnonzero(optimum.covered)
        design["criterion_by_sample"] = (
            "sample",
            criterion.classical(merits + objective.offset, objective.size),
        )
        design["worst_sample"] = samples[np.argmin(merits)]
        if relative:
            design["efficiency_by_sample"] = ("sample", np.exp(merits))
    if settings.target_sd:
        design["cells_for_target"] = cells_for_target(problem, cells)
    return design
