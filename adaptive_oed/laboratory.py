"""A simulated laboratory: cells drawn from the model's own law at the nominal values."""

import zlib

import numpy as np
import pandas as pd

from adaptive_oed.distributions import solve_conditions
from adaptive_oed.errors import InputError
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import Stream, nominal_values, random_stream
from hpc.ranks import Pool

MOST_CELLS = 50_000_000


def draw_cells(study: Study, schedule: pd.DataFrame, pool: Pool, *, seed: int) -> pd.DataFrame:
    """One row for each cell of `schedule`: its condition, assay and time, and a column for each quantity."""
    if not 0 < (total := schedule["cells"].sum()) <= MOST_CELLS:
        raise InputError(f"the design asks for {total:,} cells; expected 1 to {MOST_CELLS:,}")
    times = np.unique(schedule["time"].to_numpy(float))
    solutions = solve_conditions(study, nominal_values(study), times, pool)
    # Two designs must not share their random numbers, or their cells would not be independent.
    random = random_stream(study, Stream.LABORATORY, seed, zlib.crc32(schedule.to_csv(index=False).encode()))
    parts = []
    for condition, assay, time, cells in schedule[["condition", "assay", "time", "cells"]].to_numpy(object):
        outcomes, chances = solutions[condition].laws[assay][np.searchsorted(times, time)]
        readings = outcomes[random.choice(len(chances), cells, p=chances / chances.sum())]
        labels = pd.DataFrame({"condition": condition, "assay": assay, "time": time}, index=range(cells))
        parts.append(labels.join(pd.DataFrame(readings, columns=study.assays[assay].observe, dtype="Int64")))
    frame = pd.concat(parts, ignore_index=True)
    # Without its own unit, a time would be read back in that of the laboratory's files.
    converted = study.data.time_unit not in (None, study.time_unit)
    return frame.rename(columns={"time": f"time ({study.time_unit})"}) if converted else frame
