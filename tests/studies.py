"""Small studies and closed forms that many tests share."""

import os
import subprocess
import sys

import numpy as np
import tomli_w
from check_errors import relative_error

from adaptive_oed import Study

TOLERANCE = 1e-3


def lognormal(median, sigma=0.3, **more):
    return {"prior": "lognormal", "median": median, "sigma": sigma, **more}


def make_study(reactions, species, parameters, times, *, observe=None, engine="auto", **tables):
    """`reactions` maps equations to rates, or to `{"propensity": law}`. All species are observed by default."""
    return Study.model_validate(
        {
            "reactions": [
                {"equation": equation, **(law if isinstance(law, dict) else {"rate": law})}
                for equation, law in reactions.items()
            ],
            "species": species,
            "parameters": parameters,
            "assays": {"count": {"observe": observe or list(species)}},
            **tables,
            "design": {"times": times, "cells": 200, "samples": 8} | tables.get("design", {}),
            "solver": {"engine": engine} | tables.get("solver", {}),
        }
    )


def birth_death(birth=10.0, decay=0.5, times=(0.5, 2, 8), **tables):
    parameters = {"k": lognormal(birth), "g": lognormal(decay)} | tables.pop("parameters", {})
    return make_study({"-> rna": "k", "rna ->": "g"}, {"rna": 0}, parameters, times, **tables)


def birth_death_mean(birth, decay, times):
    return birth / decay * -np.expm1(-decay * np.asarray(times, float))


def poisson_information(mean, theta, *, logarithmic=True):
    """∇μ∇μᵀ/μ (time, parameter, parameter), summed over independent Poisson counts with the means `mean(θ)`."""
    theta = np.asarray(theta, float)
    steps = 1e-5 * np.diag(theta)
    slopes = np.array([(mean(*theta + step) - mean(*theta - step)) / 2e-5 for step in steps])
    means = np.atleast_2d(mean(*theta))
    slopes = slopes.reshape(len(theta), *means.shape) / np.where(logarithmic, 1, theta)[:, None, None]
    return np.einsum("ist,jst,st->tij", slopes, slopes, 1 / np.where(means > 0, means, np.inf))


def assert_information(found, exact, tolerance=TOLERANCE):
    assert relative_error(np.asarray(found).reshape(np.shape(exact)), np.asarray(exact)).max() < tolerance


def save_study(study, path):
    path.write_text(tomli_w.dumps(study.model_dump(exclude_none=True)), encoding="utf-8")
    return path


def run_python(*arguments, ranks=None, **options):
    """Run Python, under mpiexec if given `ranks`. A hang fails the test."""
    launcher = ["mpiexec", "-n", str(ranks)] if ranks else []
    command = [*launcher, sys.executable, *map(str, arguments)]
    options.setdefault("env", os.environ)
    return subprocess.run(command, capture_output=True, text=True, timeout=400, check=False, **options)


def run_command(*arguments, ranks=None, status=0):
    done = run_python("-m", "adaptive_oed", *arguments, ranks=ranks)
    assert done.returncode == status, done.stderr
    return done
