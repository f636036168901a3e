"""Runs independent emcee ensembles until they agree and hold enough effective samples."""

import math
from collections.abc import Callable
from typing import NamedTuple

import emcee
import numpy as np

from adaptive_oed.posterior.density import Points
from adaptive_oed.posterior.proposal import Mixture
from adaptive_oed.progress import progress
from adaptive_oed.study import PosteriorSettings

ENSEMBLES = 2
WARM_UPS, WARM_UP_STEPS = 2, 9
FIRST_STEPS = 30
MOST_R_HAT = 1.01
# The share of steps that propose from the mixture. The rest, differential evolution, frees stuck walkers.
INDEPENDENT_SHARE = 0.8


class Chains(NamedTuple):
    """`scores` is (walker, draw, parameter), one ensemble after the other; `log_density` is (walker, draw)."""

    scores: np.ndarray
    log_density: np.ndarray

    @property
    def effective_size(self) -> np.ndarray:
        """The least for the mean and the two 5% tails. The spread of walkers' means sees a stuck walker."""
        walkers, draws = self.log_density.shape
        low, high = np.quantile(self.scores, [0.05, 0.95], axis=(0, 1))
        values = np.array([self.scores, self.scores <= low, self.scores >= high])
        sizes = values.var(axis=(1, 2)) / values.mean(axis=2).var(axis=1, ddof=1)
        return walkers * np.minimum(sizes.min(axis=0), draws)

    @property
    def r_hat(self) -> np.ndarray:
        """Across the earlier and the later half of each ensemble; walkers of one ensemble are not independent."""
        parts = [half for ensemble in np.split(self.scores, ENSEMBLES) for half in np.array_split(ensemble, 2, axis=1)]
        within = np.mean([part.var(axis=(0, 1)) for part in parts], axis=0)
        return np.sqrt(1 + np.var([part.mean(axis=(0, 1)) for part in parts], axis=0, ddof=1) / within)

    def converged(self, settings: PosteriorSettings) -> bool:
        return bool(self.effective_size.min() >= settings.effective_samples and self.r_hat.max() <= MOST_R_HAT)


def sample(
    density: Callable[[np.ndarray], np.ndarray],
    expand: Callable[[np.ndarray], Points],
    proposal: Mixture,
    settings: PosteriorSettings,
    random: np.random.Generator,
) -> Chains:
    """Return draws made under one fixed proposal. While mixing is slow, it is refitted and they start anew."""
    walkers = settings.walkers or 16 * max(2, math.ceil(proposal.centres.shape[1] / 4))
    states = [_first_state(density, proposal, walkers, random) for _ in range(ENSEMBLES)]

    def run(steps: int, label: str) -> Chains:
        moves = [
            (emcee.moves.MHMove(proposal.propose), INDEPENDENT_SHARE),
            (emcee.moves.DEMove(), 1 - INDEPENDENT_SHARE),
        ]
        samplers = [
            emcee.EnsembleSampler(*state.coords.shape, density, moves=moves, vectorize=True) for state in states
        ]
        with progress(label, ENSEMBLES * steps, "steps") as advance:
            for index, sampler in enumerate(samplers):
                for state in sampler.sample(states[index], iterations=steps, skip_initial_state_check=True):
                    states[index] = state
                    advance(1)
        scores = np.concatenate([sampler.get_chain().swapaxes(0, 1) for sampler in samplers])
        return Chains(scores, np.concatenate([sampler.get_log_prob().T for sampler in samplers]))

    def refit(chains: Chains) -> Mixture:
        later = chains.scores[:, chains.scores.shape[1] // 3 :]
        return proposal.refitted(later.reshape(-1, later.shape[2]), expand)

    for _ in range(WARM_UPS):
        proposal = refit(run(WARM_UP_STEPS, "Warm-up"))
    chains, spent, stage = run(FIRST_STEPS, "Posterior"), WARM_UPS * WARM_UP_STEPS + FIRST_STEPS, FIRST_STEPS
    while not chains.converged(settings) and spent < settings.max_steps:
        length = chains.scores.shape[1]
        # Steps for one independent draw. The longer a stage has had to learn, the slower it may be.
        slowness = ENSEMBLES * walkers * length / chains.effective_size.min()
        if slowness > stage / 2 and spent + 4 * length < settings.max_steps:
            proposal, stage = refit(chains), 2 * stage
            chains, steps = run(stage, "Posterior"), stage
        else:
            wanted = length * (settings.effective_samples / chains.effective_size.min() - 1)
            steps = min(int(np.clip(wanted, length / 4, length)), settings.max_steps - spent)
            chains = Chains(
                *(np.concatenate(pair, axis=1) for pair in zip(chains, run(steps, "Posterior"), strict=True))
            )
        spent += steps
    return chains


def _first_state(
    density: Callable[[np.ndarray], np.ndarray], proposal: Mixture, walkers: int, random: np.random.Generator
) -> emcee.State:
    """Walkers drawn from the proposal by their importance weights, so that none starts where the density is 0."""
    legacy = np.random.RandomState(random.integers(2**32))
    scores, values = np.empty((0, proposal.centres.shape[1])), np.empty(0)
    for narrowing in 0.5 ** np.arange(40):
        drawn = Mixture(proposal.weights, proposal.centres, narrowing * proposal.roots).draw(3 * walkers, legacy)
        scores, values = np.concatenate([scores, drawn]), np.append(values, density(drawn))
        if np.isfinite(values).sum() >= walkers:
            break
    chosen = np.argsort(proposal.log_density(scores) - values - random.gumbel(size=len(values)))[:walkers]
    return emcee.State(scores[chosen], log_prob=values[chosen], random_state=legacy.get_state())
