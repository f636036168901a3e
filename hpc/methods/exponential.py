"""Matrix exponentials by Chebyshev series, for generators too wide to factorise.

With λ the fastest exit rate, exp(hG) = e^(−λh) Σ (2 − δ_k0) I_k(λh) T_k(I + G/λ), which needs about √(λh)
products (Tal-Ezer and Kosloff 1984). Rates that vary in time take the commutator-free Magnus method
of order 4 (Blanes and Moan 2006), here on Simpson's nodes, with the error from step doubling.
"""

import math

import numpy as np

from hpc.engine import Engine
from hpc.jit import kernel
from hpc.methods import RatesAt, Trial
from hpc.rates import Rates

TERMS_AT_ONCE = 6
# G is not normal, so terms can swell before they cancel. Steps aim at this size of the largest term.
AIMED_HUMP = 1e3
SURE_REACH = 20.0
_MAGNUS = np.array([[3, 4, -1], [-1, 4, 3]]) / 6
_QUARTERS = np.linspace(0, 1, 5)
# Halving the step divides the error by 16 in theory, but by much less where rates are stiff.
_ERROR_SHARE = 1 / 4


class _Swelled(Exception):
    """The terms grew so large that their sum would be lost in rounding."""


class Exponential:
    costly, first_reach, growth = True, 5, 3

    def __init__(self, engine: Engine, block: np.ndarray, precision: float) -> None:
        self.series, self.block, self.precision = engine.series(), block, precision
        self.group = engine.space.group
        self.loaded: tuple[Rates, float] | None = None

    def restart(self) -> None:
        self.loaded = None

    def accept(self) -> None:
        self.block = self.result

    def attempt(self, rates_at: RatesAt, size: float) -> Trial:
        rates = rates_at(_QUARTERS)
        self.longest, error = np.inf, None
        try:
            if not self.group.max(any(not rates[0].equals(later) for later in rates[1:])):
                self.result = self._exponential(rates[0], size, self.block)
            else:
                self.result = self._magnus(rates[2:], size / 2, self._magnus(rates[:3], size / 2, self.block))
                error = (self.result - self._magnus(rates[::2], size, self.block)) * _ERROR_SHARE
                self.longest *= 2
        except _Swelled:
            return Trial(None, None, rates[-1], size / 2)
        return Trial(self.result, error, rates[-1], self.longest)

    def _magnus(self, rates: list[Rates], size: float, block: np.ndarray) -> np.ndarray:
        # Of a term's weight and factor only one varies in time, so each can be averaged alone.
        for shares in _MAGNUS:
            mean = Rates(*(_average(shares, parts) for parts in zip(*rates, strict=True)))
            block = self._exponential(mean, size / 2, block)
        return block

    def _exponential(self, rates: Rates, size: float, block: np.ndarray) -> np.ndarray:
        if not (self.loaded and self.loaded[0] is rates):
            self.loaded = rates, self.series.load(rates)
        reach = self.loaded[1] * size
        coefficients = _coefficients(reach, self.precision)
        self.series.begin(block, coefficients[0] / 2)
        hump, last = 1.0, 1.0
        for start in range(1, len(coefficients) - TERMS_AT_ONCE, TERMS_AT_ONCE):
            end = start + TERMS_AT_ONCE
            term = max(self.series.extend(coefficients[start:end]), 1.0) * coefficients[end]
            hump = max(hump, term)
            if not term * np.finfo(float).eps < self.precision:
                break
            # What is left is at most a geometric series with the present ratio of terms.
            if term < self.precision * (1 - (term / last) ** (1 / TERMS_AT_ONCE)):
                growth = math.log(AIMED_HUMP) / max(math.log(hump), 1e-3)
                self.longest = min(self.longest, size * max(growth, SURE_REACH / reach))
                return self.series.result()
            last = term
        raise _Swelled


@kernel
def _coefficients(reach: float, precision: float) -> np.ndarray:
    """2 e^(−reach) I_k(reach), for enough k to outlast terms that swell."""
    coefficients = np.ones(int(2.5 * math.sqrt(-2 * reach * math.log(precision))) + 6 * TERMS_AT_ONCE)
    # Miller's backward recurrence for I_k/I_(k−1), normalised by the series of exp(0) = 1.
    ratio = 0.0
    for k in range(len(coefficients) - 1, 0, -1):
        coefficients[k] = ratio = reach / (2 * k + reach * ratio)
    total = 0.5
    for k in range(1, len(coefficients)):
        coefficients[k] *= coefficients[k - 1]
        total += coefficients[k]
    for k in range(len(coefficients)):
        coefficients[k] /= total
    return coefficients


def _average(shares: np.ndarray, arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    if all(array is arrays[0] for array in arrays):
        return arrays[0]
    return shares[0] * arrays[0] + shares[1] * arrays[1] + shares[2] * arrays[2]
