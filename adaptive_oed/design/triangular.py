"""Triangular algebra on stacks of small matrices.

LAPACK's overhead per call is many times the arithmetic at these sizes, so the loops here run over the
rows, with the stack as the contiguous axis.
"""

import numpy as np


def cholesky(matrices: np.ndarray, floor: float) -> np.ndarray:
    """Return the lower L with L Lᵀ = M, for M (..., P, P). A pivot under `floor` is taken for `floor`."""
    source = _stack_last(matrices)
    factor = np.zeros(source.shape)
    for j in range(len(source)):
        column = source[j, j:] - np.einsum("ik...,k...->i...", factor[j:, :j], factor[j, :j])
        root = np.sqrt(np.maximum(column[0], floor))
        factor[j:, j] = column * ((column[0] > floor) / root)
        factor[j, j] = root
    return _stack_first(factor)


def solve_lower(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return L⁻¹ B for the lower L (..., P, P), and B (..., P, m), which is broadcast to L's stack."""
    lower = _stack_last(factor)
    solved = _stack_last(np.broadcast_to(right, (*factor.shape[:-1], right.shape[-1]))).copy()
    for j in range(len(lower)):
        solved[j] -= np.einsum("k...,km...->m...", lower[j, :j], solved[:j])
        solved[j] /= lower[j, j]
    return np.ascontiguousarray(_stack_first(solved))


def _stack_last(matrices: np.ndarray) -> np.ndarray:
    return matrices.transpose(-2, -1, *range(matrices.ndim - 2))


def _stack_first(matrices: np.ndarray) -> np.ndarray:
    return matrices.transpose(*range(2, matrices.ndim), 0, 1)
