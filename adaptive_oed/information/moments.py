"""Assays that keep only the moments of a sample.

The sample mean of features f(y) is nearly normal, so a cell carries F = Jᵀ Σ⁻¹ J, where J = ∂E[f]/∂θ and
Σ = Cov f. That is E[u uᵀ] for u = Jᵀ Σ⁻¹ (f − E[f]), the part of the score s/p that the features explain.
"""

import numpy as np

from hpc.group import Group
from hpc.snapshot import Marginal

# A variance under this is rounding, and so is an eigenvalue of the features' correlations.
_CONSTANT, _COLLINEAR = 1e-18, 1e-11


def recorded(law: Marginal, records: str, group: Group) -> np.ndarray:
    """The block (outcome, column, lane) of `law`, with p·u in place of the sensitivities. Collective."""
    if records == "distribution":
        return law.block
    # (lane, outcome, ...)
    chances, sensitivities = np.split(law.block.transpose(2, 0, 1), [1], axis=2)
    chances = chances.clip(0)
    chances = chances / group.sum(chances.sum(axis=1, keepdims=True))

    def centred(features: np.ndarray) -> np.ndarray:
        return features - group.sum(chances.mT @ features)

    features = centred(law.outcomes.astype(float))
    if records == "mean-variance":
        first, second = np.triu_indices(features.shape[2])
        features = centred(np.concatenate([features, features[..., first] * features[..., second]], axis=2))
    inverse = pseudo_inverse(group.sum(features.mT @ (chances * features)), _COLLINEAR)
    scores = features @ (inverse @ group.sum(features.mT @ sensitivities))
    block = law.block.copy()
    block[:, 1:] = (chances * scores).transpose(1, 2, 0)
    return block


def pseudo_inverse(covariance: np.ndarray, collinear: float) -> np.ndarray:
    """Invert (..., n, n), leaving out what does not vary, such as a conserved sum, whatever the scales."""
    variances = np.diagonal(covariance, axis1=-2, axis2=-1)
    scale = 1 / np.sqrt(np.where(variances > _CONSTANT, variances, np.inf))
    both = scale[..., :, None] * scale[..., None, :]
    return both * np.linalg.pinv(both * covariance, collinear, hermitian=True)
