"""One function for each command.

Each takes a `Study` or the path of a study file, and writes its files only if given `output`. Each is
collective over `comm`, by default the whole MPI job: rank 0 alone reads and writes, and every rank gets
the result or the error. Bad input raises `InputError`.
"""

from typing import Any

import pandas as pd
import xarray as xr

from adaptive_oed.data import Cells, TableSource, read_schedule, write_table
from adaptive_oed.data.cells import combine
from adaptive_oed.data.deliveries import read_deliveries, refuse_repeats
from adaptive_oed.distributions import label_solutions, solve_conditions
from adaptive_oed.information import compute_information
from adaptive_oed.laboratory import draw_cells
from adaptive_oed.outputs import save_design, save_fit
from adaptive_oed.planning import plan_experiment
from adaptive_oed.posterior import Posterior, fit_posterior
from adaptive_oed.running import run
from adaptive_oed.storage import PathLike, check_writable, replacing, save_netcdf
from adaptive_oed.study import Study, StudySource, load_study
from adaptive_oed.study.sampling import nominal_values, prior_samples, require_unknowns
from adaptive_oed.times import candidate_times
from hpc.ranks import Pool


def solve(study: StudySource, *, output: PathLike | None = None, comm: Any = None) -> xr.Dataset:
    """Means, standard deviations and the observed distributions, at the nominal values and `design.times`."""

    def work(pool: Pool) -> xr.Dataset:
        loaded = _prepare(study, output, directory=False)
        times = candidate_times(loaded, pool)
        solution = label_solutions(
            loaded, solve_conditions(loaded, nominal_values(loaded), times, pool), times
        )
        if output:
            save_netcdf(solution, output)
        return solution

    return run(comm, work)


def fisher_information(
    study: StudySource, *, nominal: bool = False, output: PathLike | None = None, comm: Any = None
) -> xr.Dataset:
    """The information per cell at each prior sample, or at the nominal values alone."""

    def work(pool: Pool) -> xr.Dataset:
        loaded = _prepare(study, output, directory=False)
        require_unknowns(loaded)
        theta = nominal_values(loaded) if nominal else prior_samples(loaded)
        information = compute_information(loaded, theta, candidate_times(loaded, pool), pool)
        if output:
            save_netcdf(information, output)
        return information

    return run(comm, work)


def design_experiment(study: StudySource, *, output: PathLike | None = None, comm: Any = None) -> xr.Dataset:
    """The best whole cells over condition, assay and time. `design_table` lists them."""

    def work(pool: Pool) -> xr.Dataset:
        loaded = _prepare(study, output, directory=True)
        design = plan_experiment(loaded, pool)
        if output:
            save_design(design, loaded, output)
        return design

    return run(comm, work)


def simulate_cells(
    study: StudySource,
    design: TableSource,
    *,
    seed: int = 0,
    output: PathLike | None = None,
    comm: Any = None,
) -> pd.DataFrame:
    """Synthetic cells at the nominal values, one row each, for a design table or its CSV file."""

    def work(pool: Pool) -> pd.DataFrame:
        loaded = _prepare(study, output, directory=False)
        cells = draw_cells(loaded, read_schedule(loaded, design), pool, seed=seed)
        if output:
            with replacing(output) as draft:
                write_table(cells, draft)
        return cells

    return run(comm, work)


def fit(
    study: StudySource,
    *sources: TableSource,
    time: float | None = None,
    condition: str | None = None,
    assay: str | None = None,
    output: PathLike | None = None,
    comm: Any = None,
) -> Posterior:
    """The posterior given the cells of files or frames. `time`, `condition` and `assay` supply missing columns."""

    def work(pool: Pool) -> Posterior:
        loaded = _prepare(study, output, directory=True)
        deliveries = read_deliveries(loaded, sources, time=time, condition=condition, assay=assay)
        refuse_repeats(deliveries, {}, Cells())
        posterior = fit_posterior(loaded, combine([delivery.cells for delivery in deliveries]), pool)
        if output:
            save_fit(posterior, loaded, output)
        return posterior

    return run(comm, work)


def _prepare(study: StudySource, output: PathLike | None, *, directory: bool) -> Study:
    loaded = load_study(study)
    if output:
        check_writable(output, directory=directory)
    return loaded
