"""Synthetic problems, and the criteria written straight from their definitions."""

import itertools

import numpy as np
import xarray as xr

from adaptive_oed.study import Study

CRITERIA = ["D", "A", "E"]
CONVEX = ["local", "expected", "expected-fim", "minimax"]
DIMS = ("sample", "condition", "assay", "time", "parameter", "parameter2")
PRIOR_PRECISION = 4.0


def make_case(fim, *, times=None, assays=({},), **design):
    """Return the information and the study for `fim` (sample, assay × time, P, P)."""
    samples, _, size, _ = fim.shape
    fim = fim.reshape(samples, 1, len(assays), -1, size, size)
    names = [f"k{index}" for index in range(size)]
    study = Study.model_validate(
        {
            "reactions": [{"equation": "-> X", "rate": " + ".join(names)}],
            "species": {"X": 0},
            "parameters": {name: {"prior": "lognormal", "median": 1, "sigma": 0.5} for name in names},
            "assays": {f"a{index}": {"observe": ["X"], **costs} for index, costs in enumerate(assays)},
            "design": {"prior_information": False, **design},
        }
    )
    times = np.arange(fim.shape[3], dtype=float) if times is None else times
    coords = {"condition": ["default"], "assay": list(study.assays), "time": times, "parameter": names}
    return xr.Dataset({"fim": (DIMS, fim)}, coords=coords), study


def random_fim(seed, samples, candidates, size, rank=2):
    generator = np.random.default_rng(seed)
    roots = generator.normal(size=(candidates, size, rank))
    roots = roots + 0.4 * generator.normal(size=(samples, *roots.shape))
    return roots @ roots.mT


def regression_fim(x, degree):
    features = np.vander(x, degree + 1, increasing=True)
    return (features[:, :, None] * features[:, None, :])[None]


def all_designs(candidates, total):
    chosen = np.array(list(itertools.combinations_with_replacement(range(candidates), total)))
    return (chosen[..., None] == np.arange(candidates)).sum(axis=1)


def sample_values(cells, fim, study, collected=0):
    """Return the criterion (..., sample) on the scale where ratios are efficiencies."""
    design, names = study.design, list(study.unknowns)
    total = np.einsum("...i,siab->...sab", cells, fim) + collected
    total += design.prior_information * PRIOR_PRECISION * np.eye(len(names))
    keep = [names.index(name) for name in design.of_interest or names]
    schur = np.linalg.inv(np.linalg.inv(total)[..., keep, :][..., keep])
    if design.over_prior == "expected-fim":
        schur = schur.mean(axis=-3, keepdims=True)
    if design.criterion == "D":
        return np.linalg.det(schur) ** (1 / len(keep))
    if design.criterion == "A":
        return len(keep) / np.trace(np.linalg.inv(schur), axis1=-2, axis2=-1)
    return np.linalg.eigvalsh(schur)[..., 0]


def value(cells, fim, study, collected=0):
    design, values = study.design, sample_values(cells, fim, study, collected)
    if design.over_prior == "minimax":
        return values.min(axis=-1)
    if design.over_prior == "expected-det":
        power = len(design.of_interest or study.unknowns) if design.criterion == "D" else 1
        return (values**power).mean(axis=-1) ** (1 / power)
    if design.criterion == "D":
        return np.exp(np.log(values).mean(axis=-1))
    return 1 / (1 / values).mean(axis=-1) if design.criterion == "A" else values.mean(axis=-1)


def flat(array):
    return array.values.ravel()
