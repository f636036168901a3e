"""Design criteria. Each is a power mean of eigenvalues, and each way to treat the prior one over samples.

    φₛ(n) = power mean, of order q, of the eigenvalues of sample s's information on the parameters of interest
    Φ(n)  = power mean, of order p, of the φₛ

Both are concave in the cells n for orders up to 1, and ratios of Φ are efficiencies. *Merit* is ln Φ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Criterion:
    order: float  # q
    expected_order: float  # the p that averages `classical`
    name: str
    classical: Callable[[np.ndarray, int], np.ndarray]  # the usual figure, from ln φ and the dimension


CRITERIA = {
    "D": Criterion(0, 0, "log determinant", lambda merit, size: size * merit),
    "A": Criterion(-1, -1, "trace of the inverse", lambda merit, size: size * np.exp(-merit)),
    "E": Criterion(-math.inf, 1, "smallest eigenvalue", lambda merit, size: np.exp(merit)),
}


def order_over_samples(over_prior: str, criterion: Criterion, size: int) -> float:
    """Return p. A determinant is φ to the power `size`, which is why its mean is not concave."""
    if over_prior in ("minimax", "maximin-efficiency"):
        return -math.inf
    if over_prior == "expected-det":
        return size if criterion.order == 0 else 1
    return criterion.expected_order


def log_power_mean(logs: np.ndarray, order: float) -> np.ndarray:
    """Return ln (mean xᵒʳᵈᵉʳ)^(1/order) over the last axis, from ln x."""
    if order == 0:
        return logs.mean(axis=-1)
    if order == -math.inf:
        return logs.min(axis=-1)
    top = (order * logs).max(axis=-1)
    return (top + np.log(np.exp(order * logs - top[..., None]).mean(axis=-1))) / order


def shares(logs: np.ndarray, order: float) -> np.ndarray:
    """Return the derivatives of `log_power_mean` by `logs`, for a finite order. They sum to one."""
    powers = np.exp(order * logs - (order * logs).max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
