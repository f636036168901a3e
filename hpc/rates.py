"""Evaluates a network's laws on a state space, and refuses laws that are no rates."""

from typing import NamedTuple

import numpy as np

from hpc.errors import LawError
from hpc.group import Group
from hpc.jit import kernel
from hpc.network import Network
from hpc.simd import Width, at, larger, largest, load, load_shared, magnitude, splat, vector_for
from hpc.space import SILENT, StateSpace

# A negative law is taken for rounding while it would undo fewer jumps than this in the whole solve.
ROUNDING = 1e-9


class Rates(NamedTuple):
    """The generator at one time: `weights` (term, column, lane) and `factors` (state, term, lane or 1)."""

    weights: np.ndarray
    factors: np.ndarray

    def fastest(self, reactions: int, group: Group) -> float:
        """The fastest exit rate. Collective."""
        exits = np.einsum("skl,kl->sl", self.factors[:, :reactions], self.weights[:reactions, 0])
        return float(group.max(exits.max(initial=0)))

    def relaxation(self, space: StateSpace) -> float:
        """The most that one firing changes its reaction's rate: how fast the quickest settles. Collective."""
        return space.group.max(_relaxation(*self, space.targets, space.offset, vector_for(self.weights.shape[2])))


def variation(rates: list[Rates]) -> float:
    """The largest relative difference of any weight or factor between the first of `rates` and another."""
    most = 0.0
    for other in rates[1:]:
        for first, second in zip(rates[0], other, strict=True):
            if first is not second:
                most = max(most, _difference(first, second))
    return most


def unresolved(rates: list[Rates], shares: np.ndarray, least: float) -> float:
    """The most that Σ shares·rates is of the range of any weight or factor that varies by over the share `least`."""
    parts = (np.array(own) for own in zip(*rates, strict=True) if own[0] is not own[-1])
    return max(_residual(own.reshape(len(shares), -1), shares, least) for own in parts)


class Laws:
    """The rates of some parameter sets (lane, parameter) on one state space. Calls are collective."""

    def __init__(
        self, network: Network, parameters: np.ndarray, space: StateSpace, group: Group, horizon: float
    ) -> None:
        self.network, self.parameters, self.space, self.group = network, parameters, space, group
        self.horizon = horizon
        self.factor_parameters = network.factors.distinct(parameters)
        self.factors_vary = network.factors.varies_in_time
        self.weights_vary = network.weights.varies_in_time
        self.fixed_factors = None if self.factors_vary else self._factors(0.0)
        self.fixed_rates: Rates | None = None

    def at(self, times: np.ndarray) -> list[Rates]:
        if self.fixed_rates:
            return [self.fixed_rates] * len(times)
        weights = self.network.weights.over_times(self.parameters, times)
        weights = weights.reshape(len(times), -1, self.network.columns, len(self.parameters))
        if self.fixed_factors is None:
            return [self._checked(weights[i : i + 1], *self._factors(t), [t])[0] for i, t in enumerate(times)]
        rates = self._checked(weights, *self.fixed_factors, times)
        if self.weights_vary:
            return rates
        self.fixed_rates = rates[0]
        return [self.fixed_rates] * len(times)

    def _factors(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        factors = self.network.factors.over_states(self.factor_parameters, self.space.counts, time)
        return factors, self.group.max(_silence(factors, self.space.targets, self.network.term_reactions))

    def _checked(
        self, weights: np.ndarray, factors: np.ndarray, extremes: np.ndarray, times: np.ndarray | list[float]
    ) -> list[Rates]:
        moment, term, lane = _find_fault(weights, extremes, ROUNDING / self.horizon)
        if moment >= 0:
            raise self._explain(weights[moment, term, :, lane], factors, term, lane, times[moment])
        return [Rates(at_time, factors) for at_time in weights]

    def _explain(self, weights: np.ndarray, factors: np.ndarray, term: int, lane: int, time: float) -> LawError:
        reaction = self.network.term_reactions[term]
        fires = np.flatnonzero(self.space.targets[:, reaction] != SILENT)
        with np.errstate(all="ignore"):
            values = np.outer(factors[fires, term, lane % factors.shape[2]], weights)
        bad_law = ~(values[:, 0] >= -ROUNDING / self.horizon) | np.isinf(values[:, 0])
        bad_law &= term == reaction
        bad = bad_law if bad_law.any() else ~np.isfinite(values).all(axis=1)
        found = ""
        for row in np.flatnonzero(bad)[:1]:
            what = f"is {values[row, 0]:g}" if bad_law.any() else "has no finite derivative"
            found = f"{what} at t = {time:.6g} where {self.network.describe(self.space.counts[fires[row]])}"
        found = next(filter(None, self.group.gather(found)), f"is not finite at t = {time:.6g}")
        return LawError(
            f"the law of reaction {reaction + 1} ({self.network.reactions[reaction]}) {found}. "
            "A law must be finite and not negative; max(0, ...) cuts it off at zero"
        )


@kernel
def _difference(first: np.ndarray, second: np.ndarray) -> float:
    most = 0.0
    for a, b in zip(first.flat, second.flat):  # noqa: B905 (numba's zip has no `strict`)
        if a != b:
            most = max(most, abs(a - b) / max(abs(a), abs(b)))
    return most


@kernel
def _relaxation(weights: np.ndarray, factors: np.ndarray, targets: np.ndarray, offset: int, lanes: Width) -> float:
    fastest, terms = splat(0.0, lanes), factors.shape[1]
    for reaction in range(targets.shape[1]):
        change = splat(0.0, lanes)
        for state in range(len(targets)):
            target = at(targets, state * targets.shape[1] + reaction) - offset
            if 0 <= target < len(targets):
                there = load_shared(factors, target * terms + reaction, 0, lanes)
                change = larger(magnitude(there - load_shared(factors, state * terms + reaction, 0, lanes)), change)
        fastest = larger(magnitude(change * load(weights, reaction * weights.shape[1] * len(lanes), lanes)), fastest)
    return largest(fastest)


@kernel
def _residual(values: np.ndarray, shares: np.ndarray, least: float) -> float:
    most = 0.0
    for i in range(values.shape[1]):
        total, low, high = 0.0, np.inf, -np.inf
        for node in range(len(shares)):
            total, low, high = (
                total + shares[node] * values[node, i],
                min(low, values[node, i]),
                max(high, values[node, i]),
            )
        if high - low > least * max(high, -low):
            most = max(most, abs(total) / (high - low))
    return min(most, 1.0)


@kernel
def _silence(factors: np.ndarray, targets: np.ndarray, term_reactions: np.ndarray) -> np.ndarray:
    """Zero the factors where their reaction cannot fire. Returns their (largest, −smallest), (term, lane)."""
    states, terms, lanes = factors.shape
    extremes = np.zeros((2, terms, lanes))
    for state in range(states):
        for term in range(terms):
            silent = targets[state, term_reactions[term]] == SILENT
            for lane in range(lanes):
                value = 0.0 if silent else factors[state, term, lane]
                factors[state, term, lane] = value
                if not value <= extremes[0, term, lane]:
                    extremes[0, term, lane] = value if value == value else np.inf
                if -value > extremes[1, term, lane]:
                    extremes[1, term, lane] = -value
    return extremes


@kernel
def _find_fault(weights: np.ndarray, extremes: np.ndarray, slack: float) -> tuple[int, int, int]:
    """The first (time, term, lane) whose rate is negative or not finite at some state, or −1s."""
    moments, terms, columns, lanes = weights.shape
    for moment in range(moments):
        for term in range(terms):
            for lane in range(lanes):
                own = lane if extremes.shape[2] > 1 else 0
                high, low = extremes[0, term, own], -extremes[1, term, own]
                weight = weights[moment, term, 0, lane]
                size = high - low
                for column in range(columns):
                    size += abs(weights[moment, term, column, lane])
                if not (size < np.inf and min(weight * high, weight * low) >= -slack):
                    return moment, term, lane
    return -1, -1, -1
