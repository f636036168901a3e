"""Priors of unknown parameters.

Each prior is a map from a standard normal *score* z to the parameter θ. Sampling, the search for the
mode and MCMC all work on scores, where every prior is N(0, 1) and no bound can be crossed.
The *information scale* is ln θ where `logarithmic` is true, and θ otherwise.
"""

import math
from abc import abstractmethod
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator
from scipy import special

from adaptive_oed.study.table import Number, Positive, Table


def _normal_density(score: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * score**2) / math.sqrt(2 * math.pi)


class Prior(Table):
    """An unknown parameter; `value` is its nominal value, by default the prior's median."""

    logarithmic: ClassVar[bool]
    value: Number | None = None

    @abstractmethod
    def at(self, score: np.ndarray) -> np.ndarray:
        """θ at the quantile Φ(score)."""

    @abstractmethod
    def slope(self, score: np.ndarray) -> np.ndarray:
        """The derivative of the information scale by the score."""

    @property
    @abstractmethod
    def variance(self) -> float:
        """The variance on the information scale."""

    @property
    def nominal(self) -> float:
        return float(self.at(np.zeros(1))[0]) if self.value is None else self.value

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if self.logarithmic and self.value is not None and self.value <= 0:
            raise ValueError(f"value is {self.value:g}, but this prior allows only positive values")
        return self


class LogNormal(Prior):
    logarithmic = True
    prior: Literal["lognormal"] = "lognormal"
    median: Positive
    sigma: Positive

    def at(self, score: np.ndarray) -> np.ndarray:
        return self.median * np.exp(self.sigma * score)

    def slope(self, score: np.ndarray) -> np.ndarray:
        return np.full_like(score, self.sigma)

    @property
    def variance(self) -> float:
        return self.sigma**2


class Normal(Prior):
    logarithmic = False
    prior: Literal["normal"] = "normal"
    mean: Number
    sd: Positive

    def at(self, score: np.ndarray) -> np.ndarray:
        return self.mean + self.sd * score

    def slope(self, score: np.ndarray) -> np.ndarray:
        return np.full_like(score, self.sd)

    @property
    def variance(self) -> float:
        return self.sd**2


class _Flat(Prior):
    """Constant density on the information scale, between two bounds."""

    low: Number
    high: Number

    @property
    def _width(self) -> float:
        return math.log(self.high / self.low) if self.logarithmic else self.high - self.low

    def at(self, score: np.ndarray) -> np.ndarray:
        offset = self._width * special.ndtr(score)
        return self.low * np.exp(offset) if self.logarithmic else self.low + offset

    def slope(self, score: np.ndarray) -> np.ndarray:
        return self._width * _normal_density(score)

    @property
    def variance(self) -> float:
        return self._width**2 / 12

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be less than high ({self.high:g})")
        return self


class Uniform(_Flat):
    logarithmic = False
    prior: Literal["uniform"] = "uniform"


class LogUniform(_Flat):
    logarithmic = True
    prior: Literal["loguniform"] = "loguniform"
    low: Positive


class Gamma(Prior):
    logarithmic = True
    prior: Literal["gamma"] = "gamma"
    shape: Positive
    scale: Positive

    def at(self, score: np.ndarray) -> np.ndarray:
        # Each tail is inverted from its own side, since Φ(z) rounds to 1 past z = 8.
        tail = special.ndtr(-np.abs(score))
        lower, upper = special.gammaincinv(self.shape, tail), special.gammainccinv(self.shape, tail)
        return self.scale * np.where(score < 0, lower, upper)

    def slope(self, score: np.ndarray) -> np.ndarray:
        ratio = self.at(score) / self.scale
        log_density = special.xlogy(self.shape, ratio) - ratio - special.gammaln(self.shape)
        return _normal_density(score) * np.exp(-log_density)

    @property
    def variance(self) -> float:
        return float(special.polygamma(1, self.shape))


PRIORS: dict[str, type[Prior]] = {
    "lognormal": LogNormal,
    "loguniform": LogUniform,
    "uniform": Uniform,
    "normal": Normal,
    "gamma": Gamma,
}
