"""A rational approximation of exp(hG) with one repeated pole, for rates that do not change.

With w = (I − hG/τ)⁻¹, exp(hG) = Σ L_k(τ)·w(I − w)^k, a Laguerre series. Its first terms are kept, which
fixes the order and conserves probability. The rest are fitted to the exponential over the whole negative
axis, as in van den Eshof and Hochbruck (2006), so one step can pass a fast transient. It takes one
factorisation, and each solve reads one block where a Runge–Kutta stage reads four.
"""

import numpy as np
from numpy.polynomial import Polynomial, chebyshev
from scipy.special import eval_laguerre

from hpc.engine import Stages

# This τ gives the least error on the negative axis, 7e-6, for this degree and order.
POLE, DEGREE, ORDER = 9.5, 12, 4
SLOTS = 10
_FIRST_POWERS = 7


def _fit(degree: int, order: int) -> np.ndarray:
    """The coefficients of w¹ … w^DEGREE."""
    nodes = (1 + chebyshev.chebpts1(200)) / 2
    basis = [Polynomial([0, 1]) * Polynomial([1, -1]) ** k for k in range(degree)]
    values = np.array([term(nodes) for term in basis]).T
    fixed = eval_laguerre(np.arange(order + 1), POLE)
    misfit = np.exp(POLE * (1 - 1 / nodes)) - values[:, : order + 1] @ fixed
    shares = np.concatenate([fixed, np.linalg.lstsq(values[:, order + 1 :], misfit)[0]])
    return sum(
        share * np.pad(term.coef[1:], (0, DEGREE - term.degree())) for share, term in zip(shares, basis, strict=True)
    )


def _combinations() -> tuple[np.ndarray, np.ndarray]:
    """Rows for the result and its error: from the first powers, then from those two sums and the rest."""
    result = _fit(DEGREE, ORDER)
    # The gap to a poorer fit is four to ten times the error.
    rows = np.array([result, (result - _fit(DEGREE - 2, ORDER - 1)) / 4])
    return rows[:, :_FIRST_POWERS].copy(), np.hstack([np.eye(2), rows[:, _FIRST_POWERS:]])


_EARLY, _LATE = _combinations()
_ONE = np.ones(1)


def step(stages: Stages, slots: np.ndarray) -> None:
    """Advance the block in `slots[0]` into `slots[1]`, with its error in `slots[2]`. `stages` is factorised for h/τ."""
    source = slots[:1]
    for inputs, coefficients, first in ((slots[3:], _EARLY, 0), (slots[1:], _LATE, 2)):
        for place in range(first, coefficients.shape[1]):
            stages.solve(inputs[place], source, _ONE)
            source = inputs[place : place + 1]
        stages.combine(slots[1:3], inputs, coefficients)
