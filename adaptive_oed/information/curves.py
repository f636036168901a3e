"""The information and its exact time derivative, from one solve per sample.

With the score u = s/p, F = Σ p u uᵀ has the derivative Σ (ṡ uᵀ + u ṡᵀ − ṗ u uᵀ): Eq. 12 of "Optimal
Observation Time Points in Stochastic Chemical Kinetics". The same holds for the u of a sample's moments.
"""

from typing import Any

import numpy as np
import xarray as xr

from adaptive_oed.information import DIMENSIONS
from adaptive_oed.information.fisher import FisherSweep, recorded_blocks
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, costliest_first, form_batches
from adaptive_oed.observation import observe
from adaptive_oed.progress import progress
from adaptive_oed.study import Study
from hpc.accuracy import Accuracy
from hpc.group import Group
from hpc.ranks import Pool
from hpc.snapshot import Snapshot


class CurveSweep(FisherSweep):
    """Gives F and dF/dt, (2, assay, time, parameter, parameter), under the error control of `FisherSweep`."""

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Any]:
        return list(np.moveaxis(self._refined(parameters, group)[0].matrices, 3, 1))

    def _read(
        self, assay: str, snapshot: Snapshot, parameters: np.ndarray, accuracy: Accuracy
    ) -> tuple[np.ndarray, np.ndarray]:
        (fim, sums), records = super()._read(assay, snapshot, parameters, accuracy), self.model.records[assay]
        half = np.zeros_like(fim)
        laws, rates = (observe(self.model, assay, snapshot, parameters, slope=on) for on in (False, True))
        for law, rate in zip(laws, rates, strict=True):
            nodes = law.nodes(self.tolerance)
            changes = recorded_blocks(rate, nodes, records) if records == "distribution" else [rate.whole(nodes).block]
            for both in zip(recorded_blocks(law, nodes, records), changes, strict=True):
                block, change = (part.transpose(2, 0, 1) for part in both)
                scores = block[..., 1:] / np.where(block[..., :1] > accuracy.floor, block[..., :1], np.inf)
                half[law.lanes, 0] += scores.mT @ (change[..., 1:] - change[..., :1] * scores / 2)
        return np.concatenate([fim, half + half.mT], axis=1), sums


def compute_curves(study: Study, theta: np.ndarray, times: np.ndarray, pool: Pool) -> xr.Dataset:
    """`fim` as from `compute_information`, and its `slope` by time, from the left.

    The slope leaves out outcomes that are impossible so far, so at a start from exact counts it is too low.
    """
    model, names = Model(study, sensitivities=True), list(study.unknowns)
    order = costliest_first(model, theta, times, pool.memory)
    batches = form_batches(model, theta, order, range(len(study.conditions)))
    with progress("Information over time", len(theta) * len(study.conditions), "solves") as advance:
        sweep = CurveSweep(model, times, study.solver.tolerance)
        results = np.array(
            [own for done in sweep.run(pool, batches, lambda _, done: advance(len(done))) for own in done]
        )
    curves = np.empty((len(theta), len(study.conditions), *results.shape[1:]))
    curves[np.concatenate([b.samples for b in batches]), np.concatenate([b.conditions for b in batches])] = results
    coords = {"condition": list(study.conditions), "assay": list(study.assays), "time": times, "parameter": names}
    return xr.Dataset({"fim": (DIMENSIONS, curves[:, :, 0]), "slope": (DIMENSIONS, curves[:, :, 1])}, coords)
