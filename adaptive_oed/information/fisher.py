"""The Fisher information of one cell, F = Σ_y s(y) s(y)ᵀ / p(y) (Fox, Neuert and Munsky 2020, Eq. 6)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep
from adaptive_oed.observation import observe
from hpc.accuracy import Accuracy, refine
from hpc.group import Group
from hpc.snapshot import Snapshot

# A matrix under this share of its sample's largest is judged against that share.
NEGLIGIBLE = 1e-6
# The shares of the tolerance for one step's error, for the loss at the first try, and for truncation.
import os
STEP_SHARE, LOSS_SHARE, TRUNCATION_SHARE = float(os.environ.get("STEPS", 0.25)), float(os.environ.get("LOSSS", 0.2)), 0.5
_TINY = 1e-300


class Fisher(NamedTuple):
    """`fim` is (assay, time, parameter, parameter), `error` (assay, time) and `lost` (time,)."""

    fim: np.ndarray
    error: np.ndarray
    lost: np.ndarray
    states: int
    states_per_rank: int


def fisher_matrix(block: np.ndarray, floor: float) -> np.ndarray:
    """F (lane, parameter, parameter) of a block (outcome, column, lane), over outcomes likelier than `floor`."""
    by_lane = block.transpose(2, 1, 0)
    roots = np.sqrt(np.where(by_lane[:, :1] > floor, by_lane[:, :1], np.inf))
    scaled = np.divide(by_lane[:, 1:], roots, order="C")
    return scaled @ scaled.transpose(0, 2, 1)


class FisherSweep(Sweep[Fisher]):
    def __init__(self, model: Model, times: np.ndarray, tolerance: float) -> None:
        super().__init__(model)
        self.times, self.tolerance = times, tolerance

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Fisher]:
        first = Accuracy(step=STEP_SHARE * self.tolerance, loss=LOSS_SHARE * self.tolerance)
        return refine(partial(self._attempt, parameters, group), first)

    def _attempt(self, parameters: np.ndarray, group: Group, accuracy: Accuracy) -> tuple[list[Fisher], float]:
        sets = len(parameters)
        readings, losses, step_errors = [], [], []
        for snapshot in self.model.solver.solve(parameters, self.times, accuracy, group):
            readings.append([self._read(assay, snapshot, parameters, accuracy) for assay in self.model.observed])
            losses.append(snapshot.lost[:, :sets])
            step_errors.append(snapshot.step_error[:sets])
        # (lane, assay, time, ...)
        fim, tail = (np.array([[read[i] for read in row] for row in readings]).swapaxes(0, 2) for i in (0, 1))
        lost = np.array(losses).transpose(2, 0, 1)
        truncation = _truncation_error(fim, tail, lost, accuracy.precision)
        error = truncation + np.array(step_errors).T[:, None]
        states = snapshot.most_states, snapshot.most_local_states
        results = [Fisher(*parts, *states) for parts in zip(fim, error, np.maximum(lost[..., 0], 0), strict=True)]
        return results, float(truncation.max()) / (TRUNCATION_SHARE * self.tolerance)

    def _read(
        self, assay: str, snapshot: Snapshot, parameters: np.ndarray, accuracy: Accuracy
    ) -> tuple[np.ndarray, np.ndarray]:
        """F, and the information that the lost probability would hold if it lay among the rare outcomes."""
        block, group = observe(self.model, assay, snapshot, parameters).block, snapshot.space.group
        probability = np.where(block[:, 0] > accuracy.floor, block[:, 0], np.inf)
        squared_scores = np.einsum("ojl,ojl->ol", block[:, 1:], block[:, 1:]) / probability**2
        lost = np.abs(snapshot.lost[0, : len(parameters)]) + accuracy.floor
        shares = np.minimum(np.abs(block[:, 0]), lost)
        weighted, total = group.sum(np.array([(shares * squared_scores).sum(axis=0), shares.sum(axis=0)]))
        return group.sum(fisher_matrix(block, accuracy.floor)), lost * weighted / total


def _truncation_error(fim: np.ndarray, tail: np.ndarray, lost: np.ndarray, precision: float) -> np.ndarray:
    """The relative error (lane, assay, time) from the lost probability; `lost` is (lane, time, column).

    Mass m with the score v, landing where the score is u, changes F by m·(2uv − u²). Where it lands
    alone, it adds m·v². The score v comes from the sensitivities that were lost with it.
    """
    sizes = np.linalg.norm(fim, axis=(-2, -1))
    carried = (np.square(lost[..., 1:]).sum(axis=-1) / (np.abs(lost[..., 0]) + precision))[:, None]
    least = NEGLIGIBLE * sizes.max(axis=(1, 2), keepdims=True) + _TINY
    landed = (tail + 2 * np.sqrt(tail * carried)) / np.maximum(sizes, least)
    # What an assay cannot see at all, such as a hidden species, it cannot lose either.
    alone = np.where(sizes > least, carried / (np.maximum.accumulate(sizes, axis=2) + _TINY), 0)
    return np.maximum(landed, alone)
