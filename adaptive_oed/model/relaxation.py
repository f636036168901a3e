"""How long a study's cells take to forget their state."""

import numpy as np

from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep
from hpc.group import Group
from hpc.ranks import Pool


class _Relaxation(Sweep[float]):
    def __init__(self, model: Model, before_start: bool) -> None:
        super().__init__(model)
        self.before_start = before_start

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[float]:
        return [self.model.solver.relaxation_time(parameters, group, before_start=self.before_start)]


def relaxation_times(model: Model, pool: Pool, *, before_start: bool) -> np.ndarray:
    """One over the spectral gap under each condition, at the nominal values and the rates next to t = 0."""
    batches = [Batch(np.zeros(1, int), np.array([i]), model.nominal[None]) for i in range(len(model.conditions))]
    return np.ravel(_Relaxation(model, before_start).run(pool, batches))
