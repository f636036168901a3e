"""The Fisher information of one cell, F = Σ_y s(y) s(y)ᵀ / p(y) (Fox, Neuert and Munsky 2020, Eq. 6)."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_oed.information.errors import Evidence, estimate_errors
from adaptive_oed.information.moments import recorded
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep
from adaptive_oed.observation import observe
from adaptive_oed.observation.law import Law
from adaptive_oed.observation.stages import Nodes
from hpc.accuracy import Accuracy, Excess, refine_lanes
from hpc.group import Group
from hpc.jit import kernel
from hpc.snapshot import Snapshot

# The shares of the tolerance that the estimated errors may take. Where steps take none, loss may take twice its own.
STEP_SHARE, LOSS_SHARE = 0.65, 0.35
# The loss allowed at the first try, per unit of tolerance. Wide spaces plan their margins, and use little of it.
FIRST_LOSS, FIRST_WIDE_LOSS = 0.5, 1.2
_NOISE_MARGIN, _TINY = 2.0, 1e-300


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
        loss = FIRST_LOSS if self.model.solver.banded else FIRST_WIDE_LOSS
        first = Accuracy(step=STEP_SHARE * self.tolerance, loss=loss * self.tolerance)
        return refine_lanes(partial(self._attempt, group), parameters, first)

    def _attempt(self, group: Group, parameters: np.ndarray, accuracy: Accuracy) -> list[tuple[Fisher, Excess]]:
        history = []
        for snapshot in self.model.solver.solve(parameters, self.times, accuracy, group):
            reads = [self._read(assay, snapshot, parameters, accuracy) for assay in self.model.observed]
            fim, scores, noisy = (np.array(part).swapaxes(0, 1) for part in zip(*reads, strict=True))
            shared = snapshot.lost.T, snapshot.step_error, snapshot.trace
            history.append(Evidence(fim, scores, noisy, *(part[: len(parameters), None] for part in shared)))
        evidence = Evidence(*(np.stack(part, axis=2) for part in zip(*history, strict=True)))
        from_loss, from_steps = estimate_errors(evidence, self.times)
        lanes = zip(evidence.fim, from_loss + from_steps, evidence.lost[:, 0, :, 0].clip(0), strict=True)
        results = [Fisher(*lane, snapshot.most_states, snapshot.most_local_states) for lane in lanes]
        steps = from_steps / (STEP_SHARE * self.tolerance)
        losses = from_loss / (LOSS_SHARE * self.tolerance * np.maximum(2 - steps, 1))
        return list(zip(results, map(Excess, losses.max(axis=(1, 2)), steps.max(axis=(1, 2))), strict=True))

    def _read(
        self, assay: str, snapshot: Snapshot, parameters: np.ndarray, accuracy: Accuracy
    ) -> tuple[np.ndarray, ...]:
        """One assay's `fim`, `scores` and `noisy`, as in `Evidence`."""
        group, unknowns = snapshot.space.group, snapshot.block.shape[1] - 1
        fim, sums = np.zeros((len(parameters), unknowns, unknowns)), np.zeros((len(parameters), 5))
        rare = np.abs(snapshot.lost[0]) + accuracy.floor
        for law in observe(self.model, assay, snapshot, parameters):
            for block in recorded_blocks(law, law.nodes(self.tolerance), self.model.records[assay]):
                parts = _accumulate(block, accuracy.floor, rare[law.lanes])
                fim[law.lanes] += parts[0]
                sums[law.lanes] += parts[1]
        sums = group.sum(sums)
        return group.sum(fim), sums[:, :2] / (sums[:, 2:4] + _TINY), sums[:, 4]


def recorded_blocks(law: Law, nodes: list[Nodes], records: str) -> Iterable[np.ndarray]:
    """This rank's share of what an assay records, in blocks (outcome, column, lane). Collective."""
    if law.channels and records == "distribution":
        return (piece.block for piece in law.pieces(nodes))
    return [recorded(law.whole(nodes), records, law.group)]


@kernel
def _accumulate(block: np.ndarray, floor: float, rare: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F (lane, parameter, parameter) over outcomes likelier than `floor`, and sums for two means of |s/p|².

    One mean weighs alike all outcomes likelier than `rare`; the other weighs each by its information. The last sum
    is the information of outcomes left out, or no likelier than the noise that the most negative probability shows.
    """
    outcomes, columns, lanes = block.shape
    fim, sums = np.empty((lanes, columns - 1, columns - 1)), np.zeros((lanes, 5))
    scaled, roots = np.empty((outcomes, columns - 1)), np.empty(outcomes)
    for lane in range(lanes):
        # Roots in a loop of their own are taken several at a time, and sums stay in registers.
        noise = 0.0
        for outcome in range(outcomes):
            roots[outcome] = block[outcome, 0, lane]
            noise = max(noise, -_NOISE_MARGIN * roots[outcome])
        for outcome in range(outcomes):
            roots[outcome] = (roots[outcome] > floor) / math.sqrt(max(roots[outcome], floor))
        rare_scores = informative_scores = shares = trace = noisy = 0.0
        for outcome in range(outcomes):
            root, information = roots[outcome], 0.0
            for column in range(1, columns):
                scaled[outcome, column - 1] = value = root * block[outcome, column, lane]
                information += value * value
            score, share = information * root * root, min(abs(block[outcome, 0, lane]), rare[lane])
            rare_scores += share * score
            informative_scores += information * score
            shares, trace = shares + share, trace + information
            noisy += information * (block[outcome, 0, lane] < noise)
            for column in range(1, columns if root == 0 else 0):
                noisy += block[outcome, column, lane] ** 2 / max(abs(block[outcome, 0, lane]), floor / 1000)
        sums[lane, 0], sums[lane, 1], sums[lane, 2], sums[lane, 3] = rare_scores, informative_scores, shares, trace
        sums[lane, 4] = noisy
        np.dot(scaled.T, scaled, fim[lane])
    return fim, sums
