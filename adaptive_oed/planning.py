"""Designs one experiment from what is known: the prior, or a posterior and the cells behind it."""

from functools import partial

import numpy as np
import xarray as xr

from adaptive_oed.data import Cells
from adaptive_oed.design.choose import choose_design, require_size
from adaptive_oed.information import compute_information
from adaptive_oed.posterior.result import Posterior
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import design_samples, require_unknowns
from adaptive_oed.times import candidate_times
from adaptive_oed.worst_case import design_for_worst
from hpc.ranks import Pool


def plan_experiment(
    study: Study, pool: Pool, *, posterior: Posterior | None = None, cells: Cells | None = None
) -> xr.Dataset:
    """The best design, with the solver's diagnostics. The information of `cells` counts as collected."""
    require_unknowns(study)
    require_size(study)
    settings, plan = study.design, partial(_design_for, study, cells or Cells(), pool)
    if not posterior:
        theta = design_samples(study)
        return design_for_worst(study, theta, plan, pool) if settings.worst_case == "range" else plan(theta)

    local = settings.over_prior == "local"
    design = plan(np.median(posterior.theta(), axis=0)[None] if local else posterior.theta(settings.samples))
    notes = [] if posterior.converged else posterior.notes[:1]
    if settings.worst_case == "range":
        notes.append("The worst case is over the posterior's samples, since data have narrowed the range.")
    return design.assign_attrs(notes="\n".join([*notes, design.attrs["notes"]]).strip())


def _design_for(study: Study, cells: Cells, pool: Pool, theta: np.ndarray) -> xr.Dataset:
    times = np.empty(0) if study.design.window else candidate_times(study, pool)
    measured = [snapshot.time for snapshot in cells.snapshots]
    collected = np.zeros((*theta.shape, theta.shape[1]))
    if measured or len(times):
        information = compute_information(study, theta, np.union1d(times, measured), pool)
    for snapshot in cells.snapshots:
        fim = information["fim"].sel(condition=snapshot.condition, assay=snapshot.assay, time=snapshot.time)
        collected += snapshot.counts.sum() * fim.values
    if study.design.window:
        from adaptive_oed.windows import design_in_window

        design, information = design_in_window(study, theta, collected, pool)
    else:
        information = information.sel(time=times) if measured else information
        design = choose_design(information, study, collected=collected)
    if study.design.over_prior in ("minimax", "maximin-efficiency"):
        design["worst_theta"] = "parameter", theta[int(design["worst_sample"])]
    diagnostics = information[["theta", "error_estimate", "lost_probability"]]
    return xr.merge([design, diagnostics], join="outer", compat="no_conflicts", combine_attrs="no_conflicts")
