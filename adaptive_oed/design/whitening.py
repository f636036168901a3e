"""Coordinates in which the information of an even schedule is the identity.

Bad scaling and singularity are dealt with here, once, so the optimisers see well-conditioned matrices.
"""

from dataclasses import dataclass

import numpy as np

# An eigenvalue of a unit-diagonal matrix below this is rounding error.
NULL = 1e-12
TINY = 1e-300


def diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def spectrum(matrices: np.ndarray, scale: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """Return λ, V and s such that M = diag(s) V diag(λ) Vᵀ diag(s); by default s² is M's diagonal."""
    scale = np.sqrt(np.abs(diagonal(matrices))) if scale is None else scale
    scale = np.where(scale > 1e-140, scale, 1.0)
    return *np.linalg.eigh(matrices / scale[..., :, None] / scale[..., None, :]), scale


def inverse_root(values: np.ndarray, vectors: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return, from M's `spectrum`, a T that makes T M Tᵀ the identity; its rows are 0 where M is null."""
    return (vectors / scale[..., None]).mT / np.sqrt(np.where(values > NULL, values, np.inf))[..., None]


@dataclass(frozen=True)
class Whitened:
    """The information M(n) = base + Σ nᵢ fimᵢ, with P − k nuisance coordinates and then k of interest.

    With C the Schur complement of M(n) on the last k, the parameters of interest have the covariance
    Kᵀ C⁻¹ K for K = `to_parameters`, and information of log-determinant `log_det` + ln det C. Combinations
    that no candidate identifies are left out of both: they have a constant 1 in M and a zero row in K.
    """

    fim: np.ndarray  # (candidate, sample, P, P)
    base: np.ndarray  # (sample, P, P)
    to_parameters: np.ndarray  # (sample, k, k)
    log_det: np.ndarray  # (sample,)
    rank: np.ndarray  # (sample,): how many combinations of the parameters of interest can be identified
    rows: np.ndarray  # (sample, P, P): the T that whitens any F, as T F Tᵀ

    @property
    def nuisance(self) -> int:
        return self.base.shape[-1] - self.to_parameters.shape[-1]

    def of_samples(self, samples: np.ndarray) -> "Whitened":
        per_sample = (self.base, self.to_parameters, self.log_det, self.rank, self.rows)
        return Whitened(self.fim.take(samples, axis=1), *(array[samples] for array in per_sample))


def whiten(fim: np.ndarray, base: np.ndarray, cells: float, interest: np.ndarray, *, pooled: bool) -> Whitened:
    """Whiten `fim` (sample, candidate, P, P) and `base` by the information of `cells` spread evenly.

    `interest` is a mask (P,). With `pooled`, samples share their coordinates of interest, so that their
    Schur complements can be averaged.
    """
    even = base + cells * fim.mean(axis=1)
    size = len(interest)
    identity = np.eye(size)
    nuisance_rows = inverse_root(*spectrum(even[:, ~interest][:, :, ~interest])) @ identity[~interest]
    residual = identity[interest] - even[:, interest] @ nuisance_rows.mT @ nuisance_rows
    schur = residual @ even @ residual.mT
    # The size of the terms that cancelled in the complement, against which it is judged null.
    scale = (np.abs(residual) * np.sqrt(np.abs(diagonal(even)))[:, None]).sum(axis=-1)
    if pooled:
        schur = np.broadcast_to(schur.mean(axis=0), schur.shape)
        scale = np.broadcast_to(np.sqrt((scale**2).mean(axis=0)), scale.shape)
    values, vectors, scale = spectrum(schur, scale)
    root = inverse_root(values, vectors, scale)
    rows = np.concatenate([nuisance_rows, root @ residual], axis=1)

    rank = (values > NULL).sum(axis=-1)
    log_det = np.log(np.maximum(values, TINY)).sum(axis=-1) + 2 * np.log(scale).sum(axis=-1)
    for sample in np.flatnonzero(rank < interest.sum()):
        kept = values[sample] > NULL
        factor = scale[sample, :, None] * vectors[sample][:, kept] * np.sqrt(values[sample, kept])
        span, triangle = np.linalg.qr(factor)
        root[sample] = root[sample] @ span @ span.T
        log_det[sample] = 2 * np.log(np.maximum(np.abs(diagonal(triangle)), TINY)).sum()

    white = np.empty((fim.shape[1], *base.shape))
    for index, transform in enumerate(rows):
        # Two tall products in place of many small ones; F is symmetric, so (F Tᵀ)ᵀ Tᵀ = T F Tᵀ.
        half = (fim[index].reshape(-1, size) @ transform.T).reshape(-1, size, size)
        half = (half.mT.reshape(-1, size) @ (0.5 * transform.T)).reshape(-1, size, size)
        np.add(half, half.mT, out=white[:, index])
    padding = identity * ~rows.any(axis=-1)[..., None]
    return Whitened(white, rows @ base @ rows.mT + padding, root, log_det, rank, rows)
