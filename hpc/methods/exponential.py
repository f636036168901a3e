"""Steps by matrix exponentials, for generators too wide to factorise.

Rates that vary in time take the commutator-free Magnus method of order 4 (Blanes and Moan 2006), here on
Simpson's nodes, with the error from step doubling.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hpc.accuracy import ROUNDING, Accuracy
from hpc.engine import Engine
from hpc.methods import Lessons, RatesAt, Trial
from hpc.methods.expansion import Expansion, Swelled
from hpc.norms import measure
from hpc.rates import Rates, unresolved, variation

_MAGNUS = np.array([[3, 4, -1], [-1, 4, 3]]) / 6
_QUARTERS, _FOURTH_DIFFERENCE = np.linspace(0, 1, 5), np.array([1.0, -4, 6, -4, 1])
_THIRD_DIFFERENCES = np.array([[1.0, -3, 3, -1, 0], [0, 1, -3, 3, -1]])
# Simpson's rule over eighths and over quarters, on the quarters and then the eighths between them.
_SIMPSON = np.array([[1, 2, 2, 2, 1, 4, 4, 4, 4], [2, 8, 4, 8, 2, 0, 0, 0, 0]]) / 24
# A step's *stiffness* is its length over the time in which the quickest reaction settles. Beyond STIFF, a Magnus step
# leaves that reaction settled to rates from before its end. So it ends with a step of the stiffness SETTLING, within
# these shares of the whole, in which the reaction catches up.
STIFF, SETTLING, LEAST_SETTLING, MOST_SETTLING = 4.0, 3.0, 1 / 30, 0.15
# The order holds up to this stiffness, and while a cubic follows the rates to this share of their change.
MILD, RESOLVED = 2.0, 0.01
# Rates that a parabola does not follow to this share are also read between the quarters.
SMOOTH = 0.06
# The errors of successive steps partly die out, so each counts this much.
LASTING = 0.75
# The share of a step's error that short series may take.
CUT_OFF = 0.7


class Exponential:
    costly = True
    first_reach = 12.0
    growth = 3.0

    def __init__(self, engine: Engine, block: np.ndarray, accuracy: Accuracy, lessons: Lessons) -> None:
        self.expansion, self.engine, self.space = Expansion(engine, accuracy, lessons), engine, engine.space
        self.block, self.accuracy, self.precision = block, accuracy, accuracy.precision
        # The largest factor, if factors are steady.
        self.largest: float | None = None

    def restart(self) -> None:
        self.expansion.loaded = None

    def accept(self, error: float) -> None:
        self.block = self.result
        self.expansion.shorten()

    def attempt(self, rates_at: RatesAt, size: float, marks: np.ndarray, pieces: int = 1) -> Trial:
        expansion, rates = self.expansion, rates_at(_QUARTERS)
        expansion.longest, end = math.inf, rates[-1]
        try:
            if self._is_steady(rates, size) and (not len(marks) or self._is_steady([end, *rates_at(marks)], size)):
                expansion.exact(rates[2], size, self.block, np.append(marks, 1))
                *passed, self.result = expansion.series.results()
                return Trial(self.result, None, end, expansion.longest, passed, passes=True)
            stiffness = size * max(own.relaxation(self.space) for own in (rates[0], end))
            if len(marks) and stiffness > STIFF * (len(marks) + 1):
                return Trial(None, None, end, size * marks[0])
            return self._doubled(rates_at, rates, size, marks, stiffness)
        except Swelled:
            return Trial(None, None, end, size / 2)

    def _is_steady(self, rates: list[Rates], size: float) -> bool:
        """Whether the rates hardly change, or change too few firings to matter, as once a pulse has died away."""
        group = self.space.group
        if group.max(variation(rates)) <= self.precision:
            return True
        if rates[0].factors is not rates[-1].factors:
            return False
        if self.largest is None:
            self.largest = group.max(np.abs(rates[0].factors).max(initial=0))
        weights = np.array([own.weights for own in rates])
        firings, *scores = (size * self.largest * np.abs(weights - weights[0]).sum(axis=(0, 1)).max(axis=1)).tolist()
        if firings > self.precision or not scores:
            return firings <= self.precision
        # They count by the information that they carry, and by as much as a cell may go on to gain.
        information = firings + sum(score**2 for score in scores) / (firings + ROUNDING)
        return bool(information <= self.precision * measure(self.block, None, self.accuracy.floor, group).trace[0])

    def _doubled(
        self, rates_at: RatesAt, quarters: list[Rates], size: float, marks: np.ndarray, stiffness: float
    ) -> Trial:
        """Magnus steps to each mark, none of them much over half the way, checked against longer ones."""
        stiff, shown = stiffness > STIFF * (len(marks) + 1), {*marks.tolist(), 1.0}
        coarse = [0.0, 1 - min(max(SETTLING / stiffness, LEAST_SETTLING), MOST_SETTLING), 1.0] if stiff else [0.0, 1.0]
        fine = sorted({*coarse, *shown})
        fine = sorted(fine + [(a + b) / 2 for a, b in pairwise(fine) if stiff or b - a > 0.6])
        # Steps share their nodes, since rates may be dear to evaluate.
        rates = dict(zip(_QUARTERS.tolist(), quarters, strict=True))
        nodes = {node for ends in (coarse, fine) for a, b in pairwise(ends) for node in (a, (a + b) / 2, b)}
        if missing := sorted(nodes - rates.keys()):
            rates.update(zip(missing, rates_at(np.array(missing)), strict=True))

        order = self._order(quarters, stiffness)
        left = sum((b - a) ** (order + 1) for a, b in pairwise(fine))
        share = LASTING * left / (1 - left)
        *passed, self.result, cut_off = self._steps(rates, size, fine, shown, CUT_OFF)
        error = (self.result - self._steps(rates, size, coarse, shown, CUT_OFF / share)[0]) * share + cut_off
        if self.space.group.max(max(unresolved(quarters, own, self.precision) for own in _THIRD_DIFFERENCES)) > SMOOTH:
            error = np.abs(error) + np.abs(size * self._missed(rates_at, quarters))
        return Trial(self.result, error, quarters[-1], 2 * self.expansion.longest, passed, passes=not stiff)

    def _steps(
        self, rates: dict[float, Rates], size: float, ends: list[float], shown: set[float], allowed: float
    ) -> list[np.ndarray]:
        """The blocks at those `ends` that are `shown`, and then the error of the last series.

        The series are short unless that error would pass the share `allowed` of a step's.
        """
        expansion, accuracy = self.expansion, self.accuracy
        for short in (True, False):
            blocks: list[np.ndarray] = []
            for a, b in pairwise(ends):
                first, second = _means(_MAGNUS, rates[a], rates[(a + b) / 2], rates[b])
                expansion.rough(first, size * (b - a) / 2, None if a else self.block, short=short, checked=False)
                checked = expansion.rough(second, size * (b - a) / 2, None, short=short, checked=b == 1)
                if b in shown:
                    blocks.extend(expansion.series.results())
            if not checked:
                return [*blocks, np.zeros(1)]
            if measure(blocks[-2], blocks[-1], accuracy.floor, self.space.group).error.max() <= allowed * accuracy.step:
                break
            expansion.lengthen()
        return blocks

    def _missed(self, rates_at: RatesAt, quarters: list[Rates]) -> np.ndarray:
        """The slope that Simpson's rule misses. On a steep rate its coarse and fine forms can agree by chance."""
        self.restart()
        finer, fine = _means(_SIMPSON, *quarters, *rates_at(_QUARTERS[1:] - 1 / 8))
        return self.engine.apply(finer, self.result) - self.engine.apply(fine, self.result)

    def _order(self, quarters: list[Rates], stiffness: float) -> float:
        """Stiffness lowers it to 2. A rate that sets in at one node, as on the way into a pulse, lowers it to 1."""
        bend = self.space.group.max(unresolved(quarters, _FOURTH_DIFFERENCE, self.precision))
        return 4 - max(0, min(math.log2(stiffness / MILD + 1e-9), 2), min(0.75 * math.log2(bend / RESOLVED + 1e-9), 3))


def _means(shares: np.ndarray, *nodes: Rates) -> Iterator[Rates]:
    """One mean for each row of `shares`. Of a term's weight and factor only one varies, so each is averaged alone."""
    parts = (
        (own[0], own[0]) if own[0] is own[2] else (shares @ np.reshape(own, (len(own), -1))).reshape(2, *own[0].shape)
        for own in zip(*nodes, strict=True)
    )
    return map(Rates, *parts)
