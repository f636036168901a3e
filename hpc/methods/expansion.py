"""Matrix exponentials as Chebyshev series.

With λ the fastest exit rate, exp(hG) = e^(−λh) Σ (2 − δ_k0) I_k(λh) T_k(I + G/λ), which needs about √(λh)
products (Tal-Ezer and Kosloff 1984). λh is the series' *reach*.

A law that travels makes those terms swell. The series in T_k((I + G/λ)/f), which suits an ellipse with its foci at ±f,
then needs fewer.

A law that has had time to spread is smooth, and half as many terms will do for it: a *short* series has its
coefficients mended to be exact to order 4 in h. It only damps what is not smooth, so it comes with an error estimate.
"""

import math
import sys

import numpy as np

from hpc.accuracy import Accuracy
from hpc.engine import Engine
from hpc.jit import kernel
from hpc.methods import Lessons
from hpc.rates import Rates

TERMS_AT_ONCE = 6
# G is not normal, so terms can swell before they cancel, and a long step needs more of them than the
# coefficients alone would. Steps are cheapest per unit of time where that factor is about this.
AIMED_SURPLUS = 1.4
# Up to this reach, a step is worth taking whatever its surplus.
SURE_REACH = 150.0
# The terms of sensitivities grow about this much in any case. Beyond that they swell, which those of a stationary
# probability do not show.
_SENSITIVE_GROWTH = 30.0
# A rough exponential that takes a full series cuts it off this much sooner.
_LOOSER = 100.0
# A short series damps what is not smooth to this many times the error allowed, or to this share. It has at most so
# many terms.
_DAMPING, _LEAST_DAMPING, _SHORT = 20.0, 0.02, 80
# With too few terms for each unit of reach, that grows instead. Molecules that flow round a cycle need the most.
_FEWEST, _MOST = 0.4, 1.5
# The factors on that number when a short series has failed, and after each step.
_LENGTHEN, _SHORTEN = 1.4, 0.96
# After a series has taken this many terms for each unit of a reach within these bounds, so many take this focus.
_SWOLLEN, _OVAL_REACH, _OVALS, _FOCUS = 1.15, (60, 300), 8, 0.85
_ORDER, _WHOLE = 4, np.ones(1)


class Swelled(Exception):
    """The terms grew so large that their sum would be lost in rounding."""


class Expansion:
    """Each call leaves its sums in `series`. A `block` of None stands for the first sum of the last call.

    Attributes:
        longest: Lowered to the longest exponential that is worth its terms, whenever one was too long.
        products: How many the full series have taken.
    """

    def __init__(self, engine: Engine, accuracy: Accuracy, lessons: Lessons) -> None:
        self.series, self.group, self.accuracy = engine.series(), engine.space.group, accuracy
        self.loaded: tuple[Rates, float, float] | None = None
        self.products = 0
        self.longest, self.lessons, self.last_density = math.inf, lessons, 0.0

    def exact(self, rates: Rates, size: float, block: np.ndarray | None, fractions: np.ndarray) -> None:
        """exp(x·size·G)·block for each x of the ascending `fractions`, which end at 1. All share their terms."""
        lessons, before = self.lessons, self.products
        oval = lessons.ovals > 0 and self._load(rates, _FOCUS) * size < _OVAL_REACH[1]
        focus, lessons.ovals = (_FOCUS, lessons.ovals - 1) if oval else (1.0, 0)
        reach = self._load(rates, focus) * size
        try:
            self._full(reach, size, block, fractions, self.accuracy.precision, focus)
        finally:
            if not oval and _OVAL_REACH[0] < reach < min((self.products - before) / _SWOLLEN, _OVAL_REACH[1]):
                lessons.ovals = _OVALS

    def rough(self, rates: Rates, size: float, block: np.ndarray | None, *, short: bool, checked: bool) -> bool:
        """exp(size·G)·block, to about the error of a step. Returns whether the series was short.

        If it was, and is `checked`, its error is a second sum.
        """
        reach = self._load(rates, 1.0) * size
        damped = math.sqrt(-2 * reach * math.log(min(_DAMPING * self.accuracy.step, _LEAST_DAMPING)))
        terms = 2 * math.ceil(max(damped + 2, max(self.lessons.density, _FEWEST) * reach, _ORDER + 2) / 2)
        if not short or terms > _SHORT:
            self._full(reach, size, block, _WHOLE, _LOOSER * self.accuracy.precision, 1.0)
            return False
        coefficients, self.last_density = _short(reach, terms, checked), terms / reach
        self.group.tick()
        self.series.begin(block, coefficients[:, 0])
        self.series.extend(coefficients[:, 1:])
        return True

    def lengthen(self) -> None:
        """The last short series was too short. If it had terms enough to be stable, the law was rough for now."""
        if self.last_density < _MOST:
            self.lessons.density = min(_LENGTHEN * self.last_density, _MOST)

    def shorten(self) -> None:
        self.lessons.density *= _SHORTEN

    def _load(self, rates: Rates, focus: float) -> float:
        if not (self.loaded and self.loaded[0] is rates and self.loaded[1] == focus):
            self.loaded = rates, focus, self.series.load(rates, focus)
        return self.loaded[2]

    def _full(
        self, reach: float, size: float, block: np.ndarray | None, fractions: np.ndarray, precision: float, focus: float
    ) -> None:
        # On an ellipse, even the terms of a stationary law grow, by e to this power each.
        rise = math.acosh(1 / focus)
        # Enough to outlast terms that swell.
        terms = int(2.5 * math.sqrt(-2 * reach * math.log(precision)) + rise * reach) + 6 * TERMS_AT_ONCE
        coefficients = _coefficients(focus * reach * fractions, terms)
        needed = coefficients[-1]
        if rise:
            coefficients *= np.exp((focus - 1) * reach * fractions)[:, None]
            needed = coefficients[-1] * np.cosh(rise * np.arange(terms))
        self.series.begin(block, coefficients[:, 0])
        last, least_terms = 1.0, terms - int((needed[::-1] > precision).argmax()) + TERMS_AT_ONCE
        usual = 0.0
        for start in range(1, terms - TERMS_AT_ONCE, TERMS_AT_ONCE):
            self.group.tick()
            end, self.products = start + TERMS_AT_ONCE, self.products + TERMS_AT_ONCE
            p, s = self.series.extend(coefficients[:, start:end])
            p, s = (norm / math.cosh(rise * (end - 1)) for norm in (p, s))
            usual = usual or _SENSITIVE_GROWTH * s
            swelling = max(p, s / usual if usual else 0.0, 1.0)
            term = swelling * needed[end]
            if not term * sys.float_info.epsilon < precision:
                break
            # What is left is at most a geometric series with the present ratio of terms.
            if end > rise * reach and term < precision * (1 - (term / last) ** (1 / TERMS_AT_ONCE)):
                if end > 1.05 * least_terms:
                    growth = AIMED_SURPLUS * least_terms / end
                    self.longest = min(self.longest, size * max(growth, SURE_REACH / reach))
                return
            last = term
        raise Swelled


@kernel
def _coefficients(reaches: np.ndarray, terms: int) -> np.ndarray:
    """(2 − δ_k0) e^(−reach) I_k(reach) as (reach, k). The last few are only of the right size."""
    table = np.ones((len(reaches), terms))
    for row in range(len(reaches)):
        # Miller's backward recurrence for I_k/I_(k−1), normalised by the series of exp(0) = 1.
        reach, ratio, total = reaches[row], 0.0, 0.5
        for k in range(terms - 1, 0, -1):
            table[row, k] = ratio = reach / (2 * k + reach * ratio)
        for k in range(1, terms):
            table[row, k] *= table[row, k - 1]
            total += table[row, k]
        table[row, 0] = 0.5
        for k in range(terms):
            table[row, k] /= total
    return table


@kernel
def _short(reach: float, terms: int, checked: bool) -> np.ndarray:
    """The coefficients (sum, k) up to k = `terms`, with the least change that keeps the derivatives at G = 0.

    Those of the error are the gap to such a series with two terms fewer.
    """
    full = _coefficients(np.full(1, reach), 2 * terms + 10)[0]
    table, basis = np.zeros((1 + checked, terms + 1)), np.empty((_ORDER + 1, len(full)))
    for row in range(len(table)):
        kept = terms + 1 - 2 * row
        # The derivatives of T_k at 1 are even polynomials in k. These are made orthonormal over the terms kept.
        for order in range(_ORDER + 1):
            for k in range(len(full)):
                basis[order, k] = basis[order - 1, k] * k * k if order else 1.0
            for lower in range(order + 1):
                overlap = 0.0
                for k in range(kept):
                    overlap += basis[order, k] * basis[lower, k]
                for k in range(len(full)):
                    basis[order, k] = (
                        basis[order, k] - overlap * basis[lower, k] if lower < order else basis[order, k] / overlap**0.5
                    )
            dropped = 0.0
            for k in range(kept, len(full)):
                dropped += full[k] * basis[order, k]
            for k in range(kept):
                table[row, k] += dropped * basis[order, k] + (order == 0) * full[k]
    for k in range(terms + 1 if checked else 0):
        table[1, k] -= table[0, k]
    return table
