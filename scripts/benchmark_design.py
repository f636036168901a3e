#!/usr/bin/env python3
"""Time `choose_design` on synthetic Fisher matrices, on one core."""

import time
from typing import Any, get_args

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from adaptive_oed.design import choose_design
from adaptive_oed.study import Study
from adaptive_oed.study.design import OverPrior

DIMS = ("sample", "condition", "assay", "time", "parameter", "parameter2")
RANK = 3


def synthetic_information(candidates: int, samples: int, unknowns: int) -> xr.Dataset:
    """Return low-rank matrices that vary smoothly with time, so that neighbouring candidates compete."""
    generator = np.random.default_rng(0)
    times = np.linspace(0, 1, candidates)
    frequency, phase = generator.uniform(0, 12, (2, unknowns, RANK))
    fim = np.empty((samples, 1, 1, candidates, unknowns, unknowns))
    for sample in fim:
        speed = np.exp(0.2 * generator.normal(size=frequency.shape))
        roots = times[:, None, None] * np.sin(frequency * speed * times[:, None, None] + phase)
        sample[0, 0] = roots @ roots.mT
    return xr.Dataset({"fim": (DIMS, fim)}, {"condition": ["default"], "assay": ["count"], "time": times})


def report(information: xr.Dataset, **settings: Any) -> None:
    names = [f"k{index}" for index in range(information.sizes["parameter"])]
    study = Study.model_validate(
        {
            "reactions": [{"equation": "-> X", "rate": " + ".join(names)}],
            "species": {"X": 0},
            "parameters": {name: {"prior": "lognormal", "median": 1, "sigma": 1} for name in names},
            "assays": {"count": {"observe": ["X"]}},
            "design": {"cells": 1000, **settings},
        }
    )
    began = time.process_time()
    design = choose_design(information, study)
    seconds = time.process_time() - began
    size = " x ".join(str(information.sizes[dim]) for dim in ("time", "sample", "parameter"))
    label = ", ".join(f"{key} = {value}" for key, value in settings.items())
    bounds = (float(design[name]) for name in ("weights_efficiency_bound", "efficiency_bound"))
    print("{:<18}{:<52}{:8.2f}{:10.5f}{:10.5f}".format(size, label, seconds, *bounds), flush=True)


def main() -> None:
    print("Size is candidates x samples x unknowns. The last two columns bound the efficiency.")
    print(f"{'size':<18}{'settings':<52}{'CPU s':>8}{'weights':>10}{'cells':>10}")
    small = synthetic_information(30, 256, 9)
    for criterion in "DAE":
        for over_prior in get_args(OverPrior):
            information = small.isel(sample=[0]) if over_prior == "local" else small
            report(information, criterion=criterion, over_prior=over_prior)
    report(small, time_points=3)
    report(small, min_cells_per_sample=150, min_gap=0.1)
    report(small, search="greedy")
    report(synthetic_information(200, 256, 4), time_points=2)
    large = synthetic_information(1000, 1000, 10)
    for cells in (1000, 1_000_000):
        report(large, cells=cells)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
