"""A reaction network as plain data."""

from dataclasses import dataclass

import numpy as np

from hpc.tape import Tape


@dataclass(frozen=True, eq=False)
class Network:
    """A Markov jump process on counts, with the derivatives of its laws in `columns − 1` directions.

    The solver advances a *block* (state, column, lane): column 0 is the probability p, column j its
    sensitivity s_j, and each lane is one parameter set. The generator is a sum of *terms*

        dp/dt = Σ_k w_k0 B_k p,    ds_j/dt = Σ_k (w_k0 B_k s_j + w_kj B_k p),

    where B_k moves probability along the reaction of term k at the rate g_k(state). Term r, for each
    reaction r, is its law w_r0·g_r. Later terms have w_k0 = 0 and hold derivatives of some g_r.

    Attributes:
        start: Counts at t = 0, (species,).
        used, changes: What a reaction needs, and what it adds, (reaction, species).
        term_reactions: The reaction of each term.
        weights: w(t), in slot `term * columns + column`.
        factors: g(state), one slot per term. A factor may read the time only if its weights do not.
        support: One slot per reaction, zero at the states where it never fires. Reads no time.
        switches: Functions of time at whose roots the solver must stop: kinks, jumps and peaks.
        impulses: For each switch u inside a step that moves with a parameter, the rows (switch, offset).
            `offset` is a parameter, normally zero, that the laws add to u within that step.
        impulse_weights: (∂u/∂θ_j) / |∂u/∂t|, in slot `impulse * columns + j`.
        stationary: Whether cells begin in the stationary law of the rates just before t = 0.
    """

    species: tuple[str, ...]
    reactions: tuple[str, ...]
    start: np.ndarray
    used: np.ndarray
    changes: np.ndarray
    columns: int
    term_reactions: np.ndarray
    weights: Tape
    factors: Tape
    support: Tape
    switches: Tape
    impulses: np.ndarray
    impulse_weights: Tape
    stationary: bool = False

    @property
    def sourced(self) -> np.ndarray:
        """Whether w_kj can be non-zero for j ≥ 1, (term, column)."""
        mask = np.zeros(self.weights.slots, bool)
        mask[self.weights.outputs[:, 1]] = True
        mask[:: self.columns] = False
        return mask.reshape(-1, self.columns)

    def describe(self, counts: np.ndarray) -> str:
        return ", ".join(f"{name} = {count}" for name, count in zip(self.species, counts, strict=True))
