"""Time-stepping methods, written once over the operations of an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hpc.accuracy import Accuracy
from hpc.engine import Engine
from hpc.rates import Rates

RatesAt = Callable[[np.ndarray], list[Rates]]


class Trial(NamedTuple):
    """One attempted step. Its arrays are valid until the next attempt.

    Attributes:
        block: The result, or None if the step was too long to give one.
        error: An estimate of the local error, or None where there is none to speak of.
        rates: The generator at the end of the step.
        longest: The longest step worth trying next.
        passed: The blocks at the marks within the step.
        response: The power of the step's length that the error follows, at the lengths taken in practice.
        passes, divisible: Whether a step like this could pass marks, and whether it could be taken in pieces.
    """

    block: np.ndarray | None
    error: np.ndarray | None
    rates: Rates
    longest: float = np.inf
    passed: Sequence[np.ndarray] = ()
    response: float = 4.0
    passes: bool = False
    divisible: bool = False


@dataclass
class Lessons:
    """What a solve has learnt of its series, which outlasts its state space.

    Attributes:
        density: The terms that a short series needs for each unit of reach.
        ovals: How many more exact series are taken on an ellipse.
    """

    density: float = 0.0
    ovals: int = 0


class Method(Protocol):
    """Holds the current block on one state space, and steps it over smooth intervals."""

    # Whether a step costs more than rebuilding the state space.
    costly: bool
    # The first step, in units of the fastest jump's time, and the most by which a step outgrows the last.
    first_reach: float
    growth: float
    block: np.ndarray

    def __init__(self, engine: Engine, block: np.ndarray, accuracy: Accuracy, lessons: Lessons) -> None: ...

    def attempt(self, rates_at: RatesAt, size: float, marks: np.ndarray, pieces: int = 1) -> Trial:
        """Try a step; `rates_at` and `marks` are in fractions of it. Marks and pieces come only as the last allowed."""

    def accept(self, error: float) -> None:
        """Make the last trial's result the current block. It took the share `error` of its tolerance."""

    def restart(self) -> None:
        """Forget what was derived from the block or the laws, since one of them has jumped."""
