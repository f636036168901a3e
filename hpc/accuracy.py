"""How exactly a solve works, and the loop that tightens it until a result meets its tolerance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# Below this, neither an error nor a loss can be told from rounding.
TIGHTEST = 1e-12
# The error of a sum of probabilities.
ROUNDING = 1e-14
_SAFETY = 0.2


@dataclass(frozen=True)
class Accuracy:
    """Both numbers count probability plus shares of the information.

    Attributes:
        step: The local error allowed in one time step.
        loss: About how much may leave the state space in the whole solve.
        tails: Whether rare states must be right in proportion too, as for a likelihood. With sensitivities they are.
    """

    step: float
    loss: float
    tails: bool = False

    @property
    def floor(self) -> float:
        """A probability so small that its score is noise."""
        return self.loss * 1e-10

    @property
    def precision(self) -> float:
        """Where series are cut off. The rest falls on rare states, where s²/p magnifies it up to 1e5 times."""
        return max(self.loss * 1e-6, 1e-14)


class Excess(NamedTuple):
    """The errors of a result over what they may be, from lost probability and from time stepping."""

    loss: float
    step: float = 0.0


def refine(attempt: Callable[[Accuracy], tuple[T, Excess]], accuracy: Accuracy) -> T:
    """Return the first result of `attempt` that has no excess above 1, or that is as exact as rounding allows."""
    while True:
        result, excess = attempt(accuracy)
        if (tighter := tightened(accuracy, excess)) == accuracy:
            return result
        accuracy = tighter


def tightened(accuracy: Accuracy, excess: Excess) -> Accuracy:
    """The accuracy that should remove `excess`."""
    return Accuracy(_tighten(accuracy.step, excess.step), _tighten(accuracy.loss, excess.loss), accuracy.tails)


def _tighten(bound: float, excess: float) -> float:
    return bound if excess <= 1 else min(max(bound * max(1e-6, _SAFETY / excess), TIGHTEST), bound)
