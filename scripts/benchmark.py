"""Prints the solver's time and peak memory beside the SciPy baseline's, measured in the same run.

The product's time is CPU time per prior sample and condition, at the default tolerance, with the search
for the state space and without start-up. The baseline solves the nominal values on a hand-picked box. Both take
the fastest of the runs that fill two seconds.
"""

import argparse
import importlib.util
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Case:
    """`baseline` holds the arguments of `solve_box`. PETSc, where it is run, takes the first `petsc_samples`."""

    study: str
    baseline: dict[str, Any]
    overrides: list[str] = field(default_factory=list)
    petsc_samples: int = 0


def explicit(rtol: float = 1e-4, **highest: int) -> dict[str, Any]:
    return {"highest": highest, "method": "RK23", "rtol": rtol}


_HOG1 = {"highest": {"rna": 299}, "kinks": [210]}
_DOSES = ", ".join(f"d{dose} = {{ dose = {dose} }}" for dose in range(1, 51))
_CLOSE_TIMES = f"design.times={[i / 10 for i in range(1, 201)]}"
STANDARD = {
    "hog1_stl1": Case("configs/hog1_stl1.toml", _HOG1, petsc_samples=16),
    "hog1_stl1-likelihood": Case("configs/hog1_stl1.toml", _HOG1 | {"sensitivities": False}),
    "toggle": Case("configs/toggle.toml", explicit(U=79, V=74), petsc_samples=64),
    "exclusive_switch": Case("configs/exclusive_switch.toml", explicit(1e-5, P1=154, P2=154)),
    "cascade": Case("configs/cascade.toml", explicit(1e-5, M=29, P=89, Q=69), petsc_samples=8),
}
AWKWARD = {
    "stiff_two_species": Case(
        "scripts/benchmarks/stiff_two_species.toml", {"highest": {"M": 24, "P": 69}, "rtol": 1e-4}
    ),
    "inseparable": Case("scripts/benchmarks/inseparable.toml", explicit(U=79, V=69)),
    "oscillating": Case("scripts/benchmarks/oscillating.toml", explicit(M=39, P=119)),
    "twenty_unknowns": Case("scripts/benchmarks/twenty_unknowns.toml", explicit(rna=189)),
    "200_times": Case(
        "configs/toggle.toml",
        explicit(U=79, V=74),
        [f"design.times={[i / 20 for i in range(1, 201)]}", "design.samples=16"],
    ),
    "50_conditions": Case(
        "scripts/benchmarks/dose_series.toml", explicit(rna=179) | {"condition": "d25"}, [f"conditions={{ {_DOSES} }}"]
    ),
    "200_times_one_gene": Case("scripts/benchmarks/telegraph.toml", explicit(M=99), [_CLOSE_TIMES]),
    "stiff_input": Case("scripts/benchmarks/stiff_input.toml", {"highest": {"M": 24, "P": 69}, "rtol": 1e-4}),
    "twenty_in_two_species": Case("scripts/benchmarks/twenty_in_two_species.toml", explicit(N=31, C=51)),
    "epidemic": Case("scripts/benchmarks/epidemic.toml", explicit(I=155)),
    "quick_input": Case("scripts/benchmarks/quick_input.toml", explicit(M=24, P=69)),
    "three_species_input": Case("scripts/benchmarks/three_species_input.toml", explicit(M=19, P=42, Q=48)),
    "small_50_conditions": Case(
        "scripts/benchmarks/small_dose_series.toml",
        explicit(M=18, P=56) | {"condition": "d25"},
        [f"conditions={{ {_DOSES} }}"],
    ),
    "quick_input_200_times": Case("scripts/benchmarks/quick_input.toml", explicit(M=24, P=69), [_CLOSE_TIMES]),
}


def load(case: Case, *overrides: str) -> Any:
    from adaptive_oed import load_study

    return load_study(ROOT / case.study, overrides=["solver.cache=false", *case.overrides, *overrides])


def fastest(run: Callable[[], float]) -> float:
    """The least of the seconds that `run` reports, over as many runs as fill two seconds."""
    seconds = [run()]
    while sum(seconds) < 2:
        seconds.append(run())
    return min(seconds)


def cpu_time(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def time_baseline(case: Case) -> tuple[float, int]:
    from scipy_baseline import solve_box

    results = []

    def run() -> float:
        results.append(solve_box(load(case), **case.baseline))
        return results[-1].seconds

    return fastest(run), results[0].states


def time_information(case: Case, *overrides: str) -> tuple[float, int]:
    from adaptive_oed import fisher_information

    study, states = load(case, *overrides), []
    fisher_information(study, nominal=True)
    seconds = fastest(partial(cpu_time, lambda: states.append(fisher_information(study).attrs["states"])))
    return seconds / study.design.samples / len(study.conditions), states[0]


def time_likelihood(case: Case) -> tuple[float, int]:
    """The likelihood of the study's own number of cells, simulated and spread evenly over its candidates."""
    import pandas as pd

    from adaptive_oed import read_cells, simulate_cells
    from adaptive_oed.likelihood import Likelihood
    from adaptive_oed.model import Model
    from adaptive_oed.model.sweep import costliest_first
    from adaptive_oed.study.sampling import prior_samples
    from hpc.ranks import Pool

    study = load(case)
    schedule = pd.MultiIndex.from_product(
        [study.conditions, study.design.times], names=["condition", "time"]
    ).to_frame()
    cells = read_cells(study, [simulate_cells(study, schedule.assign(cells=study.design.cells // len(schedule)))])
    likelihood, theta = Likelihood(Model(study, sensitivities=False), study, cells), prior_samples(study)
    guide, times = Model(study, sensitivities=True), np.array(study.design.times)
    likelihood.evaluate(theta[:1], Pool())

    def evaluate() -> None:
        likelihood.evaluate(theta[costliest_first(guide, theta, times, np.inf)], Pool())

    return fastest(partial(cpu_time, evaluate)) / len(theta) / len(study.conditions), 0


def peak_memory() -> float:
    """The most that this process has held, in MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _with_memory(function: Callable[..., tuple[float, int]], *arguments: Any) -> tuple[float, int, float]:
    return *function(*arguments), peak_memory()


def alone(function: Callable[..., tuple[float, int]], *arguments: Any) -> tuple[float, int, float]:
    """Seconds, states and peak MiB of one measurement, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_with_memory, function, *arguments).result()


def compare(name: str, case: Case) -> None:
    rows = {"scipy": alone(time_baseline, case)}
    rows["embedded"] = alone(time_information if case.baseline.get("sensitivities", True) else time_likelihood, case)
    if case.petsc_samples and importlib.util.find_spec("petsc4py"):
        rows["petsc"] = alone(time_information, case, "solver.engine=petsc", f"design.samples={case.petsc_samples}")
    for solver, (seconds, states, memory) in rows.items():
        ratio = rows["scipy"][0] / seconds
        print(f"{name:22}{solver:10}{seconds:10.4f}{ratio:8.1f}x{states or '':>10}{memory:10.0f}", flush=True)


def growth() -> None:
    """The cost of a whole sweep when one of its sizes grows tenfold."""
    series, many = Case("scripts/benchmarks/dose_series.toml", {}, ["design.samples=64"]), AWKWARD["twenty_unknowns"]
    known = [f"parameters.{name}={prior.nominal}" for name, prior in list(load(many).unknowns.items())[2:]]
    pairs = {
        "samples": (series, [], ["design.samples=640"]),
        "states": (series, [], ["parameters.kr.median=130"]),
        "times": (series, [], [f"design.times={np.linspace(5, 160, 60).tolist()}"]),
        "unknowns": (many, known, []),
    }
    for name, (case, *sizes) in pairs.items():
        small, large = (alone(time_information, case, *overrides) for overrides in sizes)
        factor = large[0] / small[0] * (10 if name == "samples" else 1)
        print(
            f"10x the {name}: {factor:.1f}x the time, {large[1] / small[1]:.1f}x the states, "
            f"{small[2]:.0f} to {large[2]:.0f} MiB"
        )


def main() -> None:
    cases = STANDARD | AWKWARD
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all of: {', '.join(cases)}")
    parser.add_argument("--growth", action="store_true", help="instead, show the cost of ten times each size")
    arguments = parser.parse_args()
    chosen = arguments.cases or list(cases)
    if unknown := set(chosen) - set(cases):
        parser.error(f"unknown case: {', '.join(unknown)}")
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if arguments.growth:
        return growth()
    print(f"{'case':22}{'solver':10}{'seconds':>10}{'ratio':>9}{'states':>10}{'peak MiB':>10}")
    for name in chosen:
        compare(name, cases[name])
    return None


if __name__ == "__main__":
    main()
