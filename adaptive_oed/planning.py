"""Designs one experiment from what is known: the prior, or a posterior and the cells behind it."""

import numpy as np
import xarray as xr

from adaptive_oed.data import Cells
from adaptive_oed.design import choose_design, design_table
from adaptive_oed.errors import InputError
from adaptive_oed.information import compute_information
from adaptive_oed.posterior.result import Posterior
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import nominal_values, prior_samples, require_unknowns
from adaptive_oed.times import candidate_times, closer_times
from hpc.ranks import Pool

# A window's grid is refined this many times around the chosen times.
REFINEMENTS = 3


def plan_experiment(
    study: Study, pool: Pool, *, posterior: Posterior | None = None, cells: Cells = Cells()
) -> xr.Dataset:
    """The best design, with the information that it rests on. The information of `cells` counts as collected."""
    require_unknowns(study)
    settings = study.design
    if not (settings.cells or settings.budget or settings.target_sd):
        raise InputError("design: give cells, budget or target_sd, as in cells = 1000")
    if settings.over_prior == "local":
        theta = np.median(posterior.theta(), axis=0)[None] if posterior else nominal_values(study)
    else:
        theta = posterior.theta(settings.samples) if posterior else prior_samples(study)

    times = candidate_times(study, pool)
    design = _design_at(study, theta, times, cells, pool)
    for refinement in range(REFINEMENTS if settings.window else 0):
        closer = closer_times(times, design_table(design)["time"].to_numpy(), refinement)
        design = _design_at(study, theta, closer, cells, pool)
    if posterior and not posterior.converged:
        design.attrs["notes"] = f"{posterior.notes[0]}\n{design.attrs['notes']}".strip()
    return design


def _design_at(study: Study, theta: np.ndarray, times: np.ndarray, cells: Cells, pool: Pool) -> xr.Dataset:
    measured = [snapshot.time for snapshot in cells.snapshots]
    information = compute_information(study, theta, np.union1d(times, measured), pool)
    collected = np.zeros((len(theta), theta.shape[1], theta.shape[1]))
    for snapshot in cells.snapshots:
        fim = information["fim"].sel(condition=snapshot.condition, assay=snapshot.assay, time=snapshot.time)
        collected += snapshot.counts.sum() * fim.values
    information = information.sel(time=times) if measured else information
    design = choose_design(information, study, collected=collected if measured else None)
    diagnostics = information[["theta", "error_estimate", "lost_probability"]]
    return xr.merge([design, diagnostics], join="outer", compat="no_conflicts", combine_attrs="no_conflicts")
