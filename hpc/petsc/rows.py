"""A rank's rows of the generator, in compressed sparse form."""

import numpy as np

from hpc.jit import inlined, kernel
from hpc.petsc.library import PETSc
from hpc.rates import Rates
from hpc.space import StateSpace
from hpc.space.search import find_origins

_DIAGONAL = -1


class Rows:
    """What flows into this rank's states. Construction and `fill` are collective.

    Attributes:
        halo: The sorted global indices of other ranks' states that flow in.
        below: How many of them come before this rank's. *Near* indices count those, the local states, and the rest.
    """

    def __init__(self, space: StateSpace) -> None:
        self.space, targets, offset = space, space.targets, space.offset
        states, reactions = np.nonzero((targets >= 0) & ((targets < offset) | (targets >= offset + len(space))))
        order = np.argsort(targets[states, reactions])
        self.senders, self.receivers = states[order], targets[states, reactions][order]
        receivers, reactions, senders = self._send(reactions[order], offset + self.senders)
        self.halo, self.distinct, places = np.unique(senders, return_index=True, return_inverse=True)
        self.below = int(np.searchsorted(self.halo, offset))
        self.origins = find_origins(targets, offset, self.below)[0]
        self.origins[receivers - offset, reactions] = places + len(space) * (places >= self.below)
        # Keys ascend with the indices, so in this order of terms every row comes out sorted.
        jumps = space.lattice.jumps[space.network.term_reactions]
        self.sequence = np.insert(np.argsort(-jumps, kind="stable"), np.count_nonzero(jumps > 0), _DIAGONAL)

    def _send(self, *rows: np.ndarray) -> list[np.ndarray]:
        return self.space.group.route(self.space.starts[1:-1], self.receivers, *rows)

    def room(self, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Arrays to `fill`, for the (term, matrix) that are `present`."""
        states, matrices = len(self.space), present.shape[1]
        entries = states * (np.count_nonzero(present) + matrices)
        return np.empty(states * matrices + 1, PETSc.IntType), np.empty(entries, PETSc.IntType), np.empty(entries)

    def fill(self, room: tuple[np.ndarray, ...], present: np.ndarray, rates: Rates, shift: float) -> tuple:
        """Row starts, near indices and values of shift·I + Σ_k w_kj B_k for each column j of the weights, stacked."""
        weights, factors = np.ascontiguousarray(rates.weights[:, :, 0]), rates.factors[:, :, 0]
        flows = self.origins, self.sequence, self.space.network.term_reactions, self.below
        halo = self._send(factors[self.senders])[1][self.distinct]
        entries = _fill(*flows, present, weights, factors, halo, shift, *room)
        return room[0], room[1][:entries], room[2][:entries]

    def make_global(self, indices: np.ndarray) -> None:
        _make_global(indices, self.halo, self.below, len(self.space), self.space.offset)


@inlined
def _factor(factors: np.ndarray, halo: np.ndarray, below: int, near: int, term: int) -> float:
    if near < below:
        return halo[near, term]
    return factors[near - below, term] if near < below + len(factors) else halo[near - len(factors), term]


@kernel
def _fill(
    origins: np.ndarray,
    sequence: np.ndarray,
    term_reactions: np.ndarray,
    below: int,
    present: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    halo: np.ndarray,
    shift: float,
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> int:
    entry = starts[0] = 0
    for column in range(present.shape[1]):
        for state in range(len(origins)):
            opening = entry
            for term in sequence:
                if term == _DIAGONAL:
                    near, value = below + state, shift
                    for other in range(len(weights)):
                        value -= weights[other, column] * factors[state, other]
                elif present[term, column] and origins[state, term_reactions[term]] >= 0:
                    near = origins[state, term_reactions[term]]
                    value = weights[term, column] * _factor(factors, halo, below, near, term)
                else:
                    continue
                if entry > opening and indices[entry - 1] == near:
                    values[entry - 1] += value
                else:
                    indices[entry], values[entry] = near, value
                    entry += 1
            starts[column * len(origins) + state + 1] = entry
    return entry


@kernel
def _make_global(indices: np.ndarray, halo: np.ndarray, below: int, states: int, offset: int) -> None:
    for entry in range(len(indices)):
        near = indices[entry]
        if below <= near < below + states:
            indices[entry] = near - below + offset
        else:
            indices[entry] = halo[near if near < below else near - states]
