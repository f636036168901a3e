"""Matrix exponentials by Chebyshev series, for generators too wide to factorise.

With λ the fastest exit rate, exp(hG) = e^(−λh) Σ (2 − δ_k0) I_k(λh) T_k(I + G/λ), which needs about √(λh)
products (Tal-Ezer and Kosloff 1984). Rates that vary in time take the commutator-free Magnus method
of order 4 (Blanes and Moan 2006), here on Simpson's nodes, with the error from step doubling.
"""

import math
import sys
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hpc.accuracy import Accuracy
from hpc.engine import Engine
from hpc.jit import kernel
from hpc.methods import RatesAt, Trial
from hpc.rates import Rates, variation
from hpc.space.search import extent

TERMS_AT_ONCE = 6
# G is not normal, so terms can swell before they cancel, and a long step needs more of them than the
# coefficients alone would. Steps are cheapest per unit of time where that factor is about this.
AIMED_SURPLUS = 1.4
# Up to this λh, a step is worth taking whatever its surplus.
SURE_REACH = 150.0
# The terms of sensitivities grow about this much in any case. Beyond that they swell, which those of a stationary
# probability do not show.
_SENSITIVE_GROWTH = 30.0
_MAGNUS = np.array([[3, 4, -1], [-1, 4, 3]]) / 6
_QUARTERS, _WHOLE = np.linspace(0, 1, 5), np.ones(1)
# A Magnus step leaves fast reactions settled to rates from before its end. So a stiff one ends with a step of this
# share, in which they catch up. It is stiff beyond this λh, in all and for each molecule.
SETTLING, STIFF_REACH, STIFF_EACH = 1 / 30, 150.0, 2.0
# Step doubling also sees what a series leaves out, so those of a Magnus step may be cut off this much sooner.
_LOOSER = 100.0


class _Swelled(Exception):
    """The terms grew so large that their sum would be lost in rounding."""


class Exponential:
    costly = True
    first_reach = 12.0
    growth = 3.0

    def __init__(self, engine: Engine, block: np.ndarray, accuracy: Accuracy) -> None:
        self.series, self.block, self.precision = engine.series(), block, accuracy.precision
        self.group, self.reactions = engine.space.group, len(engine.space.network.reactions)
        molecules = self.group.max(extent(engine.space.counts))[1].sum()
        self.stiff_reach = max(STIFF_REACH, STIFF_EACH * molecules)
        self.loaded: tuple[Rates, float] | None = None

    def restart(self) -> None:
        self.loaded = None

    def accept(self, error: float) -> None:
        self.block = self.result

    def attempt(self, rates_at: RatesAt, size: float, marks: np.ndarray, pieces: int = 1) -> Trial:
        rates, self.longest = rates_at(np.concatenate([_QUARTERS, marks])), np.inf
        end = rates[len(_QUARTERS) - 1]
        try:
            if self.group.max(variation(rates)) <= self.precision:
                *passed, self.result = self._exponential(end, size, np.append(marks, 1), self.block, self.precision)
                return Trial(self.result, None, end, self.longest, passed, passes=True)
            stiff = end.fastest(self.reactions, self.group) * size > self.stiff_reach * (len(marks) + 1)
            if stiff and len(marks):
                return Trial(None, None, end, size * marks[0])
            return self._doubled(rates_at, size, marks, stiff)
        except _Swelled:
            return Trial(None, None, end, size / 2)

    def _doubled(self, rates_at: RatesAt, size: float, marks: np.ndarray, stiff: bool) -> Trial:
        """Magnus steps to each mark, none of them much over half the way, checked against longer ones."""
        coarse = [0.0, 1 - SETTLING, 1.0] if stiff else [0.0, 1.0]
        fine = sorted({*coarse, *marks.tolist()})
        fine = sorted(fine + [(a + b) / 2 for a, b in pairwise(fine) if stiff or b - a > 0.6])
        # Steps share their nodes, since rates may be dear to evaluate.
        nodes = sorted({node for ends in (coarse, fine) for a, b in pairwise(ends) for node in (a, (a + b) / 2, b)})
        rates = dict(zip(nodes, rates_at(np.array(nodes)), strict=True))

        def steps(ends: list[float]) -> Iterator[np.ndarray]:
            block = self.block
            for a, b in pairwise(ends):
                block = self._magnus([rates[a], rates[(a + b) / 2], rates[b]], size * (b - a), block)
                if b == 1 or b in marks:
                    yield block

        *passed, self.result = steps(fine)
        # The share of the coarse error that is left is taken as for order 2, to which stiff rates reduce the method.
        left = sum((b - a) ** 3 for a, b in pairwise(fine))
        error = (self.result - next(steps(coarse))) * (0.75 * left / (1 - left))
        return Trial(self.result, error, rates[1.0], 2 * self.longest, passed, passes=not stiff)

    def _magnus(self, rates: list[Rates], size: float, block: np.ndarray) -> np.ndarray:
        # Of a term's weight and factor only one varies in time, so each can be averaged alone.
        for shares in _MAGNUS:
            mean = Rates(*(_average(shares, parts) for parts in zip(*rates, strict=True)))
            (block,) = self._exponential(mean, size / 2, _WHOLE, block, _LOOSER * self.precision)
        return block

    def _exponential(
        self, rates: Rates, size: float, fractions: np.ndarray, block: np.ndarray, precision: float
    ) -> np.ndarray:
        """exp(f·size·G)·block for each of the ascending `fractions`, which end at 1. All share their terms."""
        if not (self.loaded and self.loaded[0] is rates):
            self.loaded = rates, self.series.load(rates)
        reach = self.loaded[1] * size
        coefficients = _coefficients(reach * fractions, precision)
        self.series.begin(block, coefficients[:, 0] / 2)
        last, least_terms = 1.0, np.count_nonzero(coefficients[-1] > precision) + TERMS_AT_ONCE
        usual = 0.0
        for start in range(1, coefficients.shape[1] - TERMS_AT_ONCE, TERMS_AT_ONCE):
            self.group.tick()
            end = start + TERMS_AT_ONCE
            p, s = self.series.extend(coefficients[:, start:end])
            usual = usual or _SENSITIVE_GROWTH * s
            swelling = max(p, s / usual if usual else 0.0, 1.0)
            term = swelling * coefficients[-1, end]
            if not term * sys.float_info.epsilon < precision:
                break
            # What is left is at most a geometric series with the present ratio of terms.
            if term < precision * (1 - (term / last) ** (1 / TERMS_AT_ONCE)):
                if end > 1.05 * least_terms:
                    growth = AIMED_SURPLUS * least_terms / end
                    self.longest = min(self.longest, size * max(growth, SURE_REACH / reach))
                return self.series.results()
            last = term
        raise _Swelled


@kernel
def _coefficients(reaches: np.ndarray, precision: float) -> np.ndarray:
    """2 e^(−reach) I_k(reach) as (reach, k), for enough k to outlast terms that swell."""
    terms = int(2.5 * math.sqrt(-2 * reaches[-1] * math.log(precision))) + 6 * TERMS_AT_ONCE
    table = np.ones((len(reaches), terms))
    for row in range(len(reaches)):
        # Miller's backward recurrence for I_k/I_(k−1), normalised by the series of exp(0) = 1.
        reach, ratio, total = reaches[row], 0.0, 0.5
        for k in range(terms - 1, 0, -1):
            table[row, k] = ratio = reach / (2 * k + reach * ratio)
        for k in range(1, terms):
            table[row, k] *= table[row, k - 1]
            total += table[row, k]
        for k in range(terms):
            table[row, k] /= total
    return table


def _average(shares: np.ndarray, arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    if all(array is arrays[0] for array in arrays):
        return arrays[0]
    return shares[0] * arrays[0] + shares[1] * arrays[1] + shares[2] * arrays[2]
