"""A rational approximation of exp(hG) with one repeated pole, for rates that do not change.

With w = (I − hG/τ)⁻¹, exp(hG) = Σ L_k(τ)·w(I − w)^k, a Laguerre series. Its first terms are kept, which
fixes the order and conserves probability. The rest are fitted to the exponential over the whole negative
axis, as in van den Eshof and Hochbruck (2006), so one step can pass a fast transient. It takes one
factorisation, and each solve reads one block where a Runge–Kutta stage reads four.
"""

from itertools import pairwise

import numpy as np
from numpy.polynomial import Polynomial, chebyshev
from scipy.special import eval_laguerre

from hpc.engine import UNSOLVED, Recipe

# This τ gives the least error on the negative axis, 7e-6, for this degree and order.
POLE, DEGREE, ORDER = 9.5, 12, 4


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


def recipe(block: int, result: int, error: int, scratch: range) -> Recipe:
    """One step of `block` for the scale h/τ, in these slots, with DEGREE/2 of `scratch`.

    Plain powers of w would magnify rounding 3,000 times. The second half starts afresh from w(2w − 1)⁵·block,
    which leaves 45 times.
    """
    best, half = _fit(DEGREE, ORDER), DEGREE // 2
    # The gap to a poorer fit is four to ten times the error.
    sums = {result: best, error: (best - _fit(DEGREE - 2, ORDER - 1)) / 4}
    fresh = Polynomial([-1, 2]) ** (half - 1) * Polynomial([0, 1])
    # Column k holds what the k-th solve leaves, in powers of w from the first on.
    basis = np.eye(DEGREE)
    basis[:, half:] = np.transpose([np.pad(fresh.coef, (k, half - 1 - k)) for k in range(half)])
    shares = {total: np.linalg.solve(basis, own) for total, own in sums.items()}
    powers = list(scratch[:half])
    onward = [(slot, 0, [source], [1]) for source, slot in pairwise(powers)]
    return Recipe.of(
        [
            (powers[0], 0, [block], [1]),
            *onward,
            *((total, UNSOLVED, powers, own[:half]) for total, own in shares.items()),
            (powers[0], 0, powers, fresh.coef[1:]),
            *onward,
            *((total, UNSOLVED, [total, *powers], [1, *own[half:]]) for total, own in shares.items()),
        ]
    )
