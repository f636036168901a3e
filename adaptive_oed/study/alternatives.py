"""Other priors that a design should withstand: those that the study names, or variations on its own."""

import math

import numpy as np

from adaptive_oed.study.priors import Gamma, LogNormal, LogUniform, Normal, Prior, Uniform
from adaptive_oed.study.schema import Study

OWN = "study"
# The factor on each prior's spread, and its shift in standard deviations, both on the information scale.
VARIATIONS = {"wider": (1.5, 0), "narrower": (0.5, 0), "higher": (1, 1), "lower": (1, -1)}


def alternative_studies(study: Study) -> dict[str, Study]:
    """The study under each prior, its own first."""
    priors = study.priors or {
        label: {name: vary(prior, *change) for name, prior in study.unknowns.items()}
        for label, change in VARIATIONS.items()
    }
    return {OWN: study} | {label: study.with_parameters(changes) for label, changes in priors.items()}


def vary(prior: Prior, spread: float, shift: float) -> Prior:
    """A prior of the same family, stretched about its median by `spread` and moved by `shift` sds."""
    step, median = shift * math.sqrt(prior.variance), float(prior.at(np.zeros(1))[0])

    def moved(value: float, stretch: float = 1) -> float:
        if prior.logarithmic:
            return median * (value / median) ** stretch * math.exp(step)
        new = median + stretch * (value - median) + step
        # A quantity that was not negative may be a rate, and must stay so.
        return max(new, value / 2) if value >= 0 else new

    changes: dict[str, float | None] = {"value": prior.value and moved(prior.value)}
    match prior:
        case LogNormal():
            changes |= {"median": moved(median), "sigma": spread * prior.sigma}
        case Normal():
            changes |= {"mean": moved(median), "sd": spread * prior.sd}
        case Uniform() | LogUniform():
            changes |= {"low": moved(prior.low, spread), "high": moved(prior.high, spread)}
        case Gamma():
            unit = Gamma(shape=prior.shape / spread**2, scale=1)
            changes |= {"shape": unit.shape, "scale": moved(median) / unit.nominal}
    return prior.model_copy(update=changes)
