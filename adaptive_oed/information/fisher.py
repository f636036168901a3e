"""The Fisher information of one cell, F = Σ_y s(y) s(y)ᵀ / p(y) (Fox, Neuert and Munsky 2020, Eq. 6)."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_oed.information.moments import recorded
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep
from adaptive_oed.observation import observe
from hpc.accuracy import ROUNDING, Accuracy, refine
from hpc.group import Group
from hpc.jit import kernel
from hpc.snapshot import Snapshot

# A matrix under this share of its sample's largest is judged against that share.
NEGLIGIBLE = 1e-6
# The shares of the tolerance for one step's error, for the loss at the first try, and for truncation.
STEP_SHARE, LOSS_SHARE, TRUNCATION_SHARE = 0.35, 0.7, 0.5
_TINY = 1e-300


class Fisher(NamedTuple):
    """`fim` is (assay, time, parameter, parameter), `error` (assay, time) and `lost` (time,)."""

    fim: np.ndarray
    error: np.ndarray
    lost: np.ndarray
    states: int
    states_per_rank: int


class FisherSweep(Sweep[Fisher]):
    def __init__(self, model: Model, times: np.ndarray, tolerance: float) -> None:
        super().__init__(model)
        self.times, self.tolerance = times, tolerance

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Fisher]:
        first = Accuracy(step=STEP_SHARE * self.tolerance, loss=LOSS_SHARE * self.tolerance)
        return refine(partial(self._attempt, parameters, group), first)

    def _attempt(
        self, parameters: np.ndarray, group: Group, accuracy: Accuracy
    ) -> tuple[list[Fisher], float]:
        sets = len(parameters)
        readings, losses, step_errors = [], [], []
        for snapshot in self.model.solver.solve(parameters, self.times, accuracy, group):
            readings.append(
                [self._read(assay, snapshot, parameters, accuracy) for assay in self.model.observed]
            )
            losses.append(snapshot.lost[:, :sets])
            step_errors.append(snapshot.step_error[:sets])
        # (lane, assay, time, ...)
        fim, scores = (
            np.array([[read[i] for read in row] for row in readings]).swapaxes(0, 2) for i in (0, 1)
        )
        lost = np.array(losses).transpose(2, 0, 1)
        truncation = _truncation_error(fim, scores, lost, self.times)
        error = truncation + np.array(step_errors).T[:, None]
        states = snapshot.most_states, snapshot.most_local_states
        results = [
            Fisher(*parts, *states) for parts in zip(fim, error, np.maximum(lost[..., 0], 0), strict=True)
        ]
        return results, float(truncation.max()) / (TRUNCATION_SHARE * self.tolerance)

    def _read(
        self, assay: str, snapshot: Snapshot, parameters: np.ndarray, accuracy: Accuracy
    ) -> tuple[np.ndarray, np.ndarray]:
        """F, and two squared scores (lane, 2): that of the rare outcomes, and that of the informative ones."""
        group, records = snapshot.space.group, self.model.observed.records[assay]
        block = recorded(observe(self.model, assay, snapshot, parameters), records, group)
        fim, sums = _accumulate(block, accuracy.floor, np.abs(snapshot.lost[0]) + accuracy.floor)
        sums = group.sum(sums)
        return group.sum(fim), sums[:, :2] / (sums[:, 2:] + _TINY)


@kernel
def _accumulate(block: np.ndarray, floor: float, rare: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F (lane, parameter, parameter) over outcomes likelier than `floor`, and sums for two means of |s/p|².

    One mean weighs alike all outcomes likelier than `rare`; the other weighs each by its information.
    """
    outcomes, columns, lanes = block.shape
    fim, sums = np.empty((lanes, columns - 1, columns - 1)), np.zeros((lanes, 4))
    scaled = np.empty((outcomes, columns - 1))
    for lane in range(lanes):
        for outcome in range(outcomes):
            probability = block[outcome, 0, lane]
            root = 1 / math.sqrt(probability) if probability > floor else 0.0
            information = 0.0
            for column in range(1, columns):
                scaled[outcome, column - 1] = value = root * block[outcome, column, lane]
                information += value * value
            score, share = information * root * root, min(abs(probability), rare[lane])
            sums[lane, 0] += share * score
            sums[lane, 1] += information * score
            sums[lane, 2] += share
            sums[lane, 3] += information
        np.dot(scaled.T, scaled, fim[lane])
    return fim, sums


def _truncation_error(fim: np.ndarray, scores: np.ndarray, lost: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The relative error (lane, assay, time) from the lost probability; `lost` is (lane, time, column).

    Mass m with the score v, landing where the score is u, changes F by m·(2uv − u²), and by m·v² where it
    lands alone. v comes from the sensitivities that were lost with it. Mass lost in the second half of
    the time is taken to lie among the rare outcomes. Older mass is taken to lie among the informative
    ones, and its information to have faded as fast as the rest.
    """
    sizes = np.linalg.norm(fim, axis=(-2, -1))
    least = NEGLIGIBLE * sizes.max(axis=(1, 2), keepdims=True) + _TINY
    peaks = np.maximum.accumulate(sizes, axis=2) + _TINY
    earlier = np.concatenate([np.zeros_like(lost[:, :1]), lost], axis=1)[
        :, np.searchsorted(times, times / 2, "right")
    ]
    parts = np.stack([lost - earlier, earlier], axis=-2)[:, None]
    mass = np.abs(parts[..., 0])
    carried = np.square(parts[..., 1:]).sum(axis=-1) / (mass + ROUNDING)
    landed = mass * scores + 2 * np.sqrt(mass * scores * carried)
    landed = landed[..., 0] / np.maximum(sizes, least) + landed[..., 1] / np.maximum(peaks, least)
    # What an assay cannot see at all, such as a hidden species, it cannot lose either.
    return np.maximum(landed, np.where(sizes > least, carried.sum(axis=-1) / peaks, 0))
