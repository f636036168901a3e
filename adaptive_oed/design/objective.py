"""The merit of a design, and its first two derivatives by the cells."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from adaptive_oed.design.criteria import log_power_mean, shares
from adaptive_oed.design.triangular import cholesky, solve_lower
from adaptive_oed.design.whitening import TINY, Whitened, diagonal

# This share of an even schedule's information is always added, so that singular designs can be ranked.
RIDGE = 1e-11
SOFTNESS = np.geomspace(0.1, 1e-5, 6)
ENTRIES_PER_BATCH = 300_000
NEGLIGIBLE_SHARE = 1e-12


@dataclass(frozen=True)
class Objective:
    """ln Φ(n), with the orders q = `order` and p = `sample_order`; see `criteria`.

    With `pooled`, every sample's Schur complement is replaced by their mean.
    """

    information: Whitened
    order: float
    sample_order: float
    size: int
    pooled: bool = False
    offset: np.ndarray | float = 0.0  # subtracted from each ln φₛ
    ridge: float = RIDGE

    @property
    def concave(self) -> bool:
        return self.sample_order <= 1

    @property
    def batch(self) -> int:
        """How many designs to evaluate at once."""
        return max(4, ENTRIES_PER_BATCH // self.information.base.size)

    def softened(self, softness: float) -> Self:
        """Return a smooth objective that is nowhere below this one, and tends to it with `softness`."""
        return replace(
            self,
            order=max(self.order, -1 / softness),
            sample_order=max(self.sample_order, -1 / softness),
            # With nuisance parameters the best design can be singular, and there the merit has a kink.
            ridge=0.1 * softness if self.information.nuisance else self.ridge,
        )

    @property
    def smooth(self) -> bool:
        return not self.information.nuisance and -math.inf not in (self.order, self.sample_order)

    def of_samples(self, samples: np.ndarray) -> Self:
        """Return the objective over the samples with these indices."""
        return replace(
            self,
            information=self.information.of_samples(samples),
            sample_order=self.sample_order if len(samples) > 1 and not self.pooled else 0,
            offset=np.broadcast_to(self.offset, len(self.information.base))[samples],
        )

    def merit(self, cells: np.ndarray) -> np.ndarray:
        """Return ln Φ (...) for `cells` (..., candidate)."""
        return log_power_mean(self.sample_merits(cells), self.sample_order)

    def sample_merits(self, cells: np.ndarray) -> np.ndarray:
        """Return ln φₛ (..., sample)."""
        return self._merits(self._factor(cells)[1])

    def leans_on_ridge(self, cells: np.ndarray) -> bool:
        """Return whether, at some sample, the design says next to nothing in a direction of interest."""
        return bool((replace(self, ridge=1e-6).sample_merits(cells) - self.sample_merits(cells)).max() > 0.01)

    def expand(self, cells: np.ndarray) -> "Expansion":
        """Return the expansion about `cells` (candidate,). Both orders must be finite."""
        first = self.information.nuisance
        factor, schur_factor = self._factor(cells)
        rows = solve_lower(factor, np.eye(factor.shape[-1]))
        if self.pooled:
            rows[:, first:] = solve_lower(schur_factor, factor[:, first:, first:] @ rows[:, first:])
        if self.order == 0:
            log_variances = np.zeros(schur_factor.shape[:-1])
            weights = log_variances + 1 / self.size
        else:
            root = solve_lower(schur_factor, self.information.to_parameters)
            variances, axes = np.linalg.eigh(root @ root.mT)
            rows[:, first:] = axes.mT @ rows[:, first:]
            log_variances = np.log(np.maximum(variances, TINY))
            weights = shares(-log_variances, self.order)
        dual = rows[:, first:].mT @ (weights[..., None] * rows[:, first:])
        fim = self.information.fim
        slopes = (fim.reshape(*fim.shape[:2], -1).swapaxes(0, 1) @ dual.reshape(len(dual), -1, 1))[..., 0]
        if self.pooled:
            slopes[:] = slopes.mean(axis=0)
        padding = ((0, 0), (first, 0))
        log_variances = np.pad(log_variances, padding, constant_values=math.log(TINY))
        return Expansion(self, self._merits(schur_factor), slopes, rows, log_variances, np.pad(weights, padding))

    def _factor(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Cholesky factors of M(n) and of its Schur complement."""
        fim, base, first = self.information.fim, self.information.base, self.information.nuisance
        used = np.flatnonzero(np.atleast_2d(cells).any(axis=0))
        if 2 * len(used) < len(fim):
            cells, fim = cells[..., used], fim[used]
        total = (cells @ fim.reshape(len(fim), base.size)).reshape(*cells.shape[:-1], *base.shape)
        total += base + self.ridge * np.eye(base.shape[-1])
        factor = cholesky(total, RIDGE / 2)
        schur_factor = factor[..., first:, first:]
        if self.pooled:
            mean = (schur_factor @ schur_factor.mT).mean(axis=-3, keepdims=True)
            schur_factor = np.broadcast_to(cholesky(mean, RIDGE / 2), schur_factor.shape)
        return factor, schur_factor

    def _merits(self, schur_factor: np.ndarray) -> np.ndarray:
        if self.order == 0:
            log_det = self.information.log_det + 2 * np.log(diagonal(schur_factor)).sum(axis=-1)
            return log_det / self.size - self.offset
        root = solve_lower(schur_factor, self.information.to_parameters)
        # A trace needs no eigenvalues.
        variances = (root**2).sum(axis=-1) if self.order == -1 else np.linalg.eigvalsh(root @ root.mT)
        merits = log_power_mean(-np.log(np.maximum(variances, TINY)), self.order)
        # The mean is over the `size` combinations that can be identified; the others have variance 0 here.
        return merits + math.log(variances.shape[-1] / self.size) / self.order - self.offset


@dataclass(frozen=True)
class Expansion:
    """The merit near one design. `rows` R make R M Rᵀ the identity, along the covariance's own axes."""

    objective: Objective
    merits: np.ndarray  # (sample,)
    slopes: np.ndarray  # (sample, candidate): ∂ ln φₛ / ∂nᵢ
    rows: np.ndarray  # (sample, P, P)
    log_variances: np.ndarray  # (sample, P)
    weights: np.ndarray  # (sample, P): each axis's share of ln φₛ

    @property
    def merit(self) -> float:
        return float(log_power_mean(self.merits, self.objective.sample_order))

    @property
    def gradient(self) -> np.ndarray:
        return shares(self.merits, self.objective.sample_order) @ self.slopes

    def curvature(self, candidates: np.ndarray) -> np.ndarray:
        """Return minus the Hessian among `candidates`, less the part that is not concave, if any.

        With Gᵢ = R Fᵢ Rᵀ, variances v and `weights` w, the Hessian of ln φ is
        Σₐᵦ Γₐᵦ Gᵢₐᵦ Gⱼₐᵦ − q gᵢ gⱼ, where Γₐᵦ = −(wₐvₐ − wᵦvᵦ) / (vₐ − vᵦ) and g is the gradient.
        """
        objective, first = self.objective, self.objective.information.nuisance
        share = shares(self.merits, objective.sample_order)
        kept = np.flatnonzero(share > NEGLIGIBLE_SHARE)
        share, rows, weights, logs = (share[kept], self.rows[kept], self.weights[kept], self.log_variances[kept])
        changes = rows @ objective.information.fim[np.ix_(candidates, kept)] @ np.ascontiguousarray(rows.mT)
        if objective.pooled:
            changes[..., first:, first:] = changes[..., first:, first:].mean(axis=1, keepdims=True)
        # −Γ, in a form that survives equal variances and large orders.
        spread = np.maximum(np.abs(logs[:, :, None] - logs[:, None, :]), 1e-14)
        coupling = np.maximum(weights[:, :, None], weights[:, None, :])
        coupling *= np.expm1((objective.order - 1) * spread) / np.expm1(-spread)
        changes *= np.sqrt(share[:, None, None] * coupling)
        flat = changes.reshape(len(candidates), -1)
        slopes = self.slopes[np.ix_(kept, candidates)]
        centred = slopes - share @ slopes
        return (
            flat @ flat.T
            + objective.order * (share * slopes.T) @ slopes
            - min(objective.sample_order, 1) * (share * centred.T) @ centred
        )
