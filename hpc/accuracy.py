"""How exactly a solve works, and the loop that tightens it until a result meets its tolerance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from hpc.errors import AccuracyError

T = TypeVar("T")

# Below this, lost probability cannot be told from rounding.
LEAST_LOSS = 1e-12
# The error of a sum of probabilities.
ROUNDING = 1e-14
_SAFETY = 0.2


@dataclass(frozen=True)
class Accuracy:
    """Both numbers count probability plus shares of the information.

    Attributes:
        step: The local error allowed in one time step.
        loss: About how much may leave the state space in the whole solve.
    """

    step: float
    loss: float

    @property
    def floor(self) -> float:
        """A probability so small that its score is noise."""
        return self.loss * 1e-10

    @property
    def precision(self) -> float:
        """Where series are cut off."""
        return max(self.loss * 1e-6, 1e-14)


def refine(attempt: Callable[[Accuracy], tuple[T, float]], accuracy: Accuracy) -> T:
    """Return the first result of `attempt` whose error from truncation, over its tolerance, is at most 1."""
    while True:
        result, excess = attempt(accuracy)
        if excess <= 1:
            return result
        if accuracy.loss <= LEAST_LOSS:
            raise AccuracyError(
                f"the error from truncation is {excess:.2g} times the tolerance, though the probability "
                "lost is near rounding. Raise the tolerance"
            )
        accuracy = replace(accuracy, loss=max(accuracy.loss * max(_SAFETY / excess, 1e-4), LEAST_LOSS))
