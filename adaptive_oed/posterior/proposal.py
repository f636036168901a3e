"""A mixture of Student-t laws that imitates the posterior, for independence moves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from adaptive_oed.posterior.density import Points

FREEDOM = 8
OUTPOSTS = 16
EXPLORING = 0.2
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

    def refitted(self, draws: np.ndarray, expand: Callable[[np.ndarray], Points]) -> "Mixture":
        """Add the draws' own mean and covariance, and the local curvature at their outposts.

        The outposts follow a bent ridge, and reach along it to where no walker has been yet.
        """
        # A little of the narrowest known shape keeps the covariance of stuck walkers from collapsing.
        narrowest = self.roots[np.argmin(_log_volumes(self.roots))]
        root = np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)) + 0.01 * narrowest @ narrowest.T)
        outposts = expand(draws[_far_apart(np.linalg.solve(root, draws.T).T)])
        local = Mixture.around(outposts.take(np.isfinite(outposts.value)))
        centres = np.concatenate([self.centres, draws.mean(axis=0)[None], local.centres])
        roots = np.concatenate([self.roots, root[None], local.roots])
        # Weights by expectation–maximisation. The outposts keep a share, whatever the draws so far say.
        weights = np.full(len(centres), 1 / len(centres))
        densities = softmax(Mixture(weights, centres, roots)._log_components(draws[:: len(draws) // 2000 + 1]), axis=0)
        for _ in range(30):
            weights *= (densities / (weights @ densities)).mean(axis=1)
        weights *= 1 - EXPLORING
        weights[-len(local.centres) :] += EXPLORING / len(local.centres)
        weights += _LEAST_WEIGHT / len(weights)
        return Mixture(weights / weights.sum(), centres, roots)

    def draw(self, count: int, random: np.random.RandomState) -> np.ndarray:
        picks = random.choice(len(self.weights), count, p=self.weights)
        steps = random.standard_normal((count, self.centres.shape[1]))
        steps *= np.sqrt(FREEDOM / random.chisquare(FREEDOM, (count, 1)))
        return self.centres[picks] + np.einsum("pij,pj->pi", self.roots[picks], steps)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        return logsumexp(self._log_components(points), b=self.weights[:, None], axis=0)

    def _log_components(self, points: np.ndarray) -> np.ndarray:
        gaps = np.linalg.solve(self.roots, (points[None] - self.centres[:, None]).transpose(0, 2, 1))
        shapes = -(FREEDOM + points.shape[1]) / 2 * np.log1p(np.square(gaps).sum(axis=1) / FREEDOM)
        return shapes - _log_volumes(self.roots)[:, None]

    def propose(self, walkers: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        """New positions and their Hastings terms, as `emcee.moves.MHMove` takes them."""
        proposed = self.draw(len(walkers), random)
        return proposed, self.log_density(walkers) - self.log_density(proposed)


def _log_volumes(roots: np.ndarray) -> np.ndarray:
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)


def _far_apart(points: np.ndarray) -> list[int]:
    """OUTPOSTS rows of `points`, each as far as can be from the centre and from those before it."""
    chosen, distances = [], np.linalg.norm(points - points.mean(axis=0), axis=1)
    for _ in range(OUTPOSTS):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
