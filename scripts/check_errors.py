"""Compares the information at the default tolerance with far tighter solves, on random networks."""

import argparse

import numpy as np
from random_studies import random_study

from adaptive_oed import fisher_information, load_study
from adaptive_oed.information.errors import NEGLIGIBLE

TIGHT = 1e-5


def relative_error(fim: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """The error that `solver.tolerance` bounds, for arrays (..., time, parameter, parameter)."""
    sizes = np.linalg.norm(exact, axis=(-2, -1))
    least = NEGLIGIBLE * sizes.max(axis=-1, keepdims=True) + 1e-300
    return np.linalg.norm(fim - exact, axis=(-2, -1)) / np.maximum(sizes, least)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first network's seed")
    parser.add_argument("--samples", type=int, default=4, help="prior samples of each network")
    arguments = parser.parse_args()
    errors, estimates = [], []
    for seed in range(arguments.first, arguments.first + arguments.networks):
        study = load_study(random_study(seed), overrides=[f"design.samples={arguments.samples}"])
        found = fisher_information(study)
        exact = fisher_information(load_study(study, overrides=[f"solver.tolerance={TIGHT}"]))
        errors.append(relative_error(found["fim"].values, exact["fim"].values).ravel())
        estimates.append(found["error_estimate"].values.ravel())
        if errors[-1].max() > study.solver.tolerance:
            print(f"network {seed}: error {errors[-1].max():.2g}, estimate {estimates[-1][errors[-1].argmax()]:.2g}", flush=True)
    error, estimate = np.concatenate(errors), np.concatenate(estimates)
    misses = np.count_nonzero(error > study.solver.tolerance)
    print(f"{len(error):,} matrices; {misses} miss the tolerance; largest error {error.max():.2g}")
    print(f"the estimate is at least the error for {np.mean(estimate + TIGHT >= error):.1%} of them")
    return int(misses > 0)


if __name__ == "__main__":
    raise SystemExit(main())
