"""Measures both levels of MPI. Run it under mpiexec.

`samples` times sweeps on one rank and on all. `states` splits one sample of over five million states
among all ranks and checks it against a closed form; compare its memory with that of `mpiexec -n 1`.
"""

import argparse
import time

import numpy as np
from benchmark import STANDARD, load, peak_memory
from check_errors import relative_error
from mpi4py import MPI
from scipy import stats

import adaptive_oed as oed

WORLD = MPI.COMM_WORLD
JUMPS, ROUNDS = 200.0, 5


def timed(study: oed.Study, comm: MPI.Comm) -> float:
    began = time.perf_counter()
    oed.fisher_information(study, comm=comm)
    return time.perf_counter() - began


def samples() -> None:
    for name, count in (("hog1_stl1", 128), ("toggle", 128)):
        timed(load(STANDARD[name], f"design.samples={8 * WORLD.size}"), WORLD)
        rounds = np.array([efficiencies(name, count) for _ in range(ROUNDS)])
        if WORLD.rank == 0:
            ours, unrelated = (
                "{1:.0%} ({0:.0%} to {2:.0%})".format(*own) for own in np.quantile(rounds, [0, 0.5, 1], 0).T
            )
            print(f"{name} on {WORLD.size} ranks: efficiency {ours}; unrelated jobs reach {unrelated}")


def efficiencies(name: str, count: int) -> np.ndarray:
    """On rank 0, that of one sweep with `count` samples for each rank, and that of a sweep on each."""
    study = load(STANDARD[name], f"design.samples={count * WORLD.size}")
    together = timed(study, WORLD)
    # Cores share caches and memory, so even unrelated jobs slow one another down.
    apart = WORLD.allreduce(timed(load(STANDARD[name], f"design.samples={count}"), MPI.COMM_SELF)) / WORLD.size
    alone = timed(study, MPI.COMM_SELF) if WORLD.rank == 0 else np.nan
    waiting = WORLD.Ibarrier()
    while not waiting.Test():
        time.sleep(0.1)
    return alone / WORLD.size / np.array([together, apart])


def states() -> None:
    """Three species take steps up at unknown rates and down at a known one, so each is Skellam."""
    reactions = [oed.Reaction(equation=f"-> {name}", rate=f"k{name}") for name in "ABC"]
    reactions += [oed.Reaction(equation=f"{name} ->", propensity=JUMPS) for name in "ABC"]
    study = oed.Study(
        reactions=reactions,
        species=dict.fromkeys("ABC", 1000),
        parameters={f"k{name}": oed.LogNormal(median=JUMPS, sigma=0.1) for name in "ABC"},
        assays={"all": oed.Assay(observe=["A", "B", "C"])},
        design=oed.DesignSettings(times=[1]),
        solver=oed.SolverSettings(engine="petsc", ranks_per_sample=WORLD.size, cache=False),
    )
    began, found = time.perf_counter(), oed.fisher_information(study, nominal=True)
    seconds, memory = time.perf_counter() - began, WORLD.gather(peak_memory())
    law = stats.skellam.pmf(np.arange(-200, 201), JUMPS, JUMPS)
    exact = np.eye(3)[None] * np.sum((JUMPS * np.diff(law)) ** 2 / law[1:])
    if WORLD.rank == 0:
        print(
            f"{found.attrs['states']:,} states, {found.attrs['states_per_rank']:,} on a rank; {seconds:.0f} s; "
            f"error {relative_error(found['fim'].values[0, 0, 0], exact).item():.1e}; "
            f"peak MiB by rank: {', '.join(f'{own:.0f}' for own in memory)}"
        )


if __name__ == "__main__":
    levels = {"samples": samples, "states": states}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("level", choices=levels)
    levels[parser.parse_args().level]()
