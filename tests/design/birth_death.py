"""Birth and death from zero. Its counts are Poisson, so every answer has a closed form."""

import numpy as np
import pandas as pd

from adaptive_oed.study import Study

TIMES = [0.1, 0.25, 0.5, 1, 2, 4, 8]
BOUNDED = {"k": {"prior": "loguniform", "low": 4, "high": 16}, "g": {"prior": "loguniform", "low": 0.5, "high": 2}}


def birth_death(*, parameters=(), assay=(), tables=(), **design):
    lognormal = {"prior": "lognormal", "sigma": 0.4}
    return Study.model_validate(
        {
            "reactions": [{"equation": "-> X", "rate": "k"}, {"equation": "X ->", "rate": "g"}],
            "species": {"X": 0},
            "parameters": {"k": lognormal | {"median": 8}, "g": lognormal | {"median": 1}} | dict(parameters),
            "assays": {"count": {"observe": ["X"], **dict(assay)}},
            "design": {"cells": 1000, "samples": 16, "prior_information": False}
            | ({} if "window" in design else {"times": TIMES})
            | design,
            "solver": {"cache": False, "tolerance": 1e-4},
            **dict(tables),
        }
    )


def exact_fim(theta, times):
    """(sample, time, 2, 2) on ln k and ln g: the mean m times the outer product of ∇ln m."""
    k, g = np.atleast_2d(theta).T[..., None]
    decays = g * np.asarray(times)
    slopes = np.stack([np.ones_like(decays), decays / np.expm1(decays) - 1], axis=-1)
    return (-k / g * np.expm1(-decays))[..., None, None] * slopes[..., :, None] * slopes[..., None, :]


def log_det(theta, times, cells):
    return np.linalg.slogdet(np.einsum("t,stab->sab", cells, exact_fim(theta, times)))[1]


def schedule(times, cells):
    return pd.DataFrame({"time": times, "cells": cells})
