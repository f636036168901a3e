"""Prepares a network for many solves: its keys, its method and its engine."""

from collections.abc import Generator
from contextlib import suppress
from typing import Literal

import numpy as np

from hpc.accuracy import Accuracy
from hpc.driver import Driver
from hpc.embedded import EmbeddedEngine
from hpc.embedded.banded import SINGLE_LANES, WIDEST_BAND
from hpc.engine import Engine
from hpc.errors import SolveError
from hpc.group import Group
from hpc.methods import Method
from hpc.methods.exponential import Exponential
from hpc.methods.implicit import Implicit
from hpc.network import Network
from hpc.placing import Rows, reset_rows
from hpc.simd import LANES
from hpc.snapshot import Snapshot
from hpc.space import Lattice, StateSpace
from hpc.space.search import find_origins
from hpc.stationary import relaxation_time
from hpc.stops import SAME_TIME
from hpc.workspace import Plan, Workspace

EngineName = Literal["embedded", "petsc"]
# Without sensitivities a step is so cheap that this many vectors of lanes share the cost of steering it.
PLAIN_VECTORS = 4
_PROBE_STATES, _PROBE_SEEDS = 4000, 100
_FINE = Accuracy(step=1e-6, loss=1e-6)
_HALVES, _ROUGH = np.array([0.5, 1]), Accuracy(step=0.1, loss=0.1, tails=True)


class Solver:
    """Solves one network for any parameters. `lanes` is how many parameter sets it takes at once.

    It takes `alike_lanes` of sets that need much the same states, such as those of a posterior.
    """

    def __init__(self, network: Network, typical: np.ndarray, *, engine: EngineName, most_states: int) -> None:
        """`typical` holds parameter sets (set, parameter) that between them switch on every reaction."""
        self.network, self.engine, self.most_states = network, engine, most_states
        self.typical, self.compiled = typical, False
        self.lattice = Lattice.of(network)
        self.band = self._probe_band(typical)
        self.banded = self.band <= WIDEST_BAND
        self.vector = LANES if engine == "embedded" and self.banded else 1
        self.lanes = self.vector * (PLAIN_VECTORS if self.vector > 1 and network.columns == 1 else 1)
        # Wide spaces differ too much over a prior, and the LU of a stationary start or a burst takes one lane.
        plain = engine == "embedded" and network.columns == 1 and not (network.stationary or network.bursts)
        self.alike_lanes = max(self.lanes, LANES * plain)

    def _probe_band(self, parameters: np.ndarray) -> int:
        """The widest band around the starting counts, and around where the resets lead."""
        network, group, band = self.network, Group(), 0
        counts = network.start[None].copy()
        if network.spread:
            counts = np.concatenate([counts, network.spread.counts[:_PROBE_SEEDS]])
            counts[:, network.spread.species] = np.minimum(_PROBE_SEEDS, self.lattice.safe[network.spread.species])
        for reset in (None, *network.resets):
            if reset:
                rows = Rows(counts, np.ones((len(counts), 1, len(parameters))))
                moved = reset_rows(network, reset, rows, parameters, np.inf, group).counts
                counts = np.concatenate([network.start[None], moved[(moved <= self.lattice.safe).all(axis=1)]])
            seeds = StateSpace.of(network, self.lattice, parameters, group, counts)
            space = seeds.with_keys(seeds.first_states(_PROBE_STATES))
            band = max(band, find_origins(space.targets, 0, 0)[2])
            counts = space.counts[:: len(space) // _PROBE_SEEDS + 1]
        return band

    def solve(self, parameters: np.ndarray, times: np.ndarray, accuracy: Accuracy, group: Group) -> Generator[Snapshot]:
        """Yield the solution at each of the sorted `times`, for up to `alike_lanes` parameter sets. Collective.

        Lanes share their states and their steps, so each result depends on its batch within the accuracy.
        Spare lanes of a vector repeat the last set.
        """
        vector = self.vector if len(parameters) <= self.vector else SINGLE_LANES if self.banded else LANES
        filled = np.pad(parameters, ((0, -len(parameters) % vector), (0, 0)), "edge")
        return Driver(Workspace(self.plan(), filled, float(times[-1]) or 1.0, accuracy, group), times).run()

    def relaxation_time(self, parameters: np.ndarray, group: Group, *, before_start: bool) -> float:
        """For one parameter set (1, parameter), and the rates just before or just after t = 0. Collective."""
        work = Workspace(self.plan(), parameters, 1.0, _FINE, group)
        return relaxation_time(work, -SAME_TIME if before_start else SAME_TIME)

    def is_steady(self, parameters: np.ndarray) -> bool:
        """Whether the rates are the same at all times after 0, and nothing else changes the counts."""
        if self.network.resets or (self.network.kinks > 0).any():
            return False
        weights = self.network.weights.over_times(parameters, np.geomspace(SAME_TIME, 1 / SAME_TIME, 1000))
        return not self.network.factors.varies_in_time and bool((weights == weights[0]).all())

    def compile(self, until: float = 2e-9) -> None:
        """Load the kernels of a solve `until` then. numba's cache has no lock, so one rank does this first."""
        if not self.compiled:
            self.compiled = True
            with suppress(SolveError):
                # A lone set and a full batch may take different kernels.
                for sets in {self.vector, self.alike_lanes}:
                    for snapshot in self.solve(self.typical[[0] * sets], until * _HALVES, _ROUGH, Group()):
                        snapshot.marginal(self.network.start[None])

    def plan(self) -> Plan:
        # Only an implicit method can step over the rates within a burst.
        method: type[Method] = Implicit if self.banded or self.network.bursts else Exponential
        return Plan(self.network, self.lattice, self._engine_class(), method, self.band, self.most_states)

    def _engine_class(self) -> type[Engine]:
        if self.engine == "embedded":
            return EmbeddedEngine
        from hpc.petsc import PetscEngine

        return PetscEngine
