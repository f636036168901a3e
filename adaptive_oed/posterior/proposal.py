"""A mixture of Student-t laws that imitates the posterior, for independence moves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from adaptive_oed.posterior.density import Points

FREEDOM = 8
MOST_CLUSTERS = 8
# Effective draws needed to fit one cluster, for each unknown.
DRAWS_PER_DIMENSION = 25
_LEAST_WEIGHT = 0.02


@dataclass(frozen=True)
class Mixture:
    """`weights` (component,), `centres` (component, parameter), and the Cholesky `roots` of the scale matrices."""

    weights: np.ndarray
    centres: np.ndarray
    roots: np.ndarray

    @classmethod
    def around(cls, modes: Points) -> Self:
        """Laplace's approximation at each mode. Every mode keeps enough weight to be visited."""
        roots = np.linalg.cholesky(np.linalg.inv(modes.curvature))
        weights = softmax(modes.value + _log_volumes(roots)) + _LEAST_WEIGHT
        return cls(weights / weights.sum(), modes.scores, roots)

    def refitted(self, draws: np.ndarray, effective: float, random: np.random.Generator) -> "Mixture":
        """Add clusters of `draws`, which are worth `effective` independent ones, to follow skew and bends."""
        from scipy.cluster.vq import vq

        size = draws.shape[1]
        # A little of the narrowest known shape keeps a cluster of stuck walkers from collapsing.
        narrowest = self.roots[np.argmin(_log_volumes(self.roots))]
        ridge = 0.01 * narrowest @ narrowest.T
        whitened = np.linalg.solve(np.linalg.cholesky(_scatter(draws) + ridge), draws.T).T
        clusters = int(np.clip(effective / (DRAWS_PER_DIMENSION * size), 1, MOST_CLUSTERS))
        centres = random.choice(whitened, clusters)
        for _ in range(10):
            labels = vq(whitened, centres)[0]
            centres = np.array([whitened[labels == label].mean(axis=0) for label in np.unique(labels)])
        parts = [draws[labels == label] for label in np.unique(labels)]
        return Mixture(
            np.concatenate([0.3 * self.weights, [0.7 * len(part) / len(draws) for part in parts]]),
            np.concatenate([self.centres, [part.mean(axis=0) for part in parts]]),
            np.concatenate([self.roots, [np.linalg.cholesky(_scatter(part) + ridge) for part in parts]]),
        )

    def draw(self, count: int, random: np.random.RandomState) -> np.ndarray:
        picks = random.choice(len(self.weights), count, p=self.weights)
        steps = random.standard_normal((count, self.centres.shape[1]))
        steps *= np.sqrt(FREEDOM / random.chisquare(FREEDOM, (count, 1)))
        return self.centres[picks] + np.einsum("pij,pj->pi", self.roots[picks], steps)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        gaps = np.linalg.solve(self.roots, (points[None] - self.centres[:, None]).transpose(0, 2, 1))
        shapes = -(FREEDOM + points.shape[1]) / 2 * np.log1p(np.square(gaps).sum(axis=1) / FREEDOM)
        return logsumexp(shapes + (np.log(self.weights) - _log_volumes(self.roots))[:, None], axis=0)

    def propose(self, walkers: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        """New positions and their Hastings terms, as `emcee.moves.MHMove` takes them."""
        proposed = self.draw(len(walkers), random)
        return proposed, self.log_density(walkers) - self.log_density(proposed)


def _log_volumes(roots: np.ndarray) -> np.ndarray:
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)


def _scatter(draws: np.ndarray) -> np.ndarray:
    centred = draws - draws.mean(axis=0)
    return centred.T @ centred / len(draws)
