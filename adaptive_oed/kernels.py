"""Compiles the kernels that the first model did not need, so that no later model has to wait for one."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from adaptive_oed.information.fisher import FisherSweep
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import form_batches
from adaptive_oed.progress import announce
from adaptive_oed.running import run
from adaptive_oed.study import Study
from hpc.ranks import Pool
from hpc.space.lattice import unpack

R = TypeVar("R")


def run_solver(comm: Any, work: Callable[[Pool], R]) -> R:
    """As `run`, for work that solves. Its first kernel tells whether the cache on disk was empty."""

    def whole(pool: Pool) -> R:
        result = work(pool)
        if misses := unpack.stats.cache_misses:  # type: ignore[attr-defined]
            announce("Compiling the rest of the solver, once for this installation")
            compile_kernels()
            misses.clear()
        return result

    return run(comm, whole)


def compile_kernels() -> None:
    """Solve one small model of each kind: banded and wide, with sensitivities and without."""
    for species in ("A", "AB"):
        reactions = [{"equation": f"-> {name}", "rate": "k * (1 + t + step(t - k / 2))"} for name in species]
        reactions += [{"equation": f"{name} ->", "rate": "1"} for name in species]
        tables = {
            "reactions": reactions,
            "species": dict.fromkeys(species, 0),
            "parameters": {"k": {"prior": "lognormal", "median": 1, "sigma": 1}},
            "assays": {"all": {"observe": list(species)}},
        }
        settled = Study.model_validate(tables | {"start": "stationary"})
        model = Model(settled, sensitivities=True)
        FisherSweep(model, np.ones(1), 0.1).run(Pool(), form_batches(model, model.nominal[None], np.zeros(1, int), [0]))
        Model(settled, sensitivities=False).solver.compile()
        Model(Study.model_validate(tables), sensitivities=False).solver.compile(until=1.0)
    # Forecasts read the laws between the counts.
    model.solver.network.factors.over_states(model.solver.typical, np.zeros((1, len(species))))
