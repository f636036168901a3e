"""The Fisher information of one cell, F = Σ_y s(y) s(y)ᵀ / p(y) (Fox, Neuert and Munsky 2020, Eq. 6)."""

import math
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from adaptive_oed.information.errors import Evidence, estimate_errors, lost_earlier
from adaptive_oed.information.moments import recorded
from adaptive_oed.model import Model
from adaptive_oed.model.sweep import Batch, Sweep
from adaptive_oed.observation import observe
from adaptive_oed.observation.law import Law
from adaptive_oed.observation.stages import Nodes
from hpc.accuracy import Accuracy, Excess, tightened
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


class Readings(NamedTuple):
    """What is read from a solve, as arrays (lane, assay or 1, time, ...).

    Attributes:
        matrices: (..., kind, parameter, parameter), of which the first kind is F.
        states: The largest space so far, and the largest share of one rank, (..., 2).
    """

    matrices: np.ndarray
    states: np.ndarray
    evidence: Evidence

    def replace_start(self, lanes: np.ndarray, better: "Readings") -> None:
        """Take `better`, which covers the first times of some `lanes`."""
        for old, new in zip((*self[:2], *self.evidence), (*better[:2], *better.evidence), strict=True):
            old[lanes, :, : new.shape[2]] = new


class FisherSweep(Sweep[Fisher]):
    def __init__(self, model: Model, times: np.ndarray, tolerance: float) -> None:
        super().__init__(model)
        self.times, self.tolerance = times, tolerance

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Fisher]:
        (matrices, states, evidence), errors = self._refined(parameters, group)
        lanes = matrices[:, :, :, 0], errors, evidence.lost[:, 0, :, 0].clip(0), *states.max(axis=(1, 2)).T.tolist()
        return list(map(Fisher, *lanes))

    def _refined(self, parameters: np.ndarray, group: Group) -> tuple[Readings, np.ndarray]:
        """Also returns the errors. Lanes that miss the tolerance are solved again, as far as their last miss."""
        loss = FIRST_LOSS if self.model.solver.banded else FIRST_WIDE_LOSS
        accuracy = Accuracy(step=STEP_SHARE * self.tolerance, loss=loss * self.tolerance)
        found = self._attempt(parameters, len(self.times), accuracy, group)
        while True:
            from_loss, from_steps = estimate_errors(found.matrices[:, :, :, 0], found.evidence)
            steps = from_steps / (STEP_SHARE * self.tolerance)
            losses = from_loss / (LOSS_SHARE * self.tolerance * np.maximum(2 - steps, 1))
            if (tighter := tightened(accuracy, Excess(losses.max(), steps.max()))) == accuracy:
                return found, from_loss + from_steps
            lanes, _, times = np.nonzero(~(np.maximum(losses, steps) <= 1))
            lanes, accuracy = np.unique(lanes), tighter
            found.replace_start(lanes, self._attempt(parameters[lanes], int(times.max()) + 1, accuracy, group))

    def _attempt(self, parameters: np.ndarray, count: int, accuracy: Accuracy, group: Group) -> Readings:
        """Solve up to the first `count` times."""
        reads, shared, states, lanes = [], [], [], len(parameters)
        with closing(self.model.solver.solve(parameters, self.times, accuracy, group)) as snapshots:
            for snapshot in islice(snapshots, count):
                reads.append([self._read(assay, snapshot, parameters, accuracy) for assay in self.model.observed])
                shared.append((snapshot.lost.T, snapshot.step_error, snapshot.trace))
                states.append((snapshot.most_states, snapshot.most_local_states))
        matrices, sums = (
            group.sum(np.array([[own[part] for own in read] for read in reads])).swapaxes(0, 2) for part in range(2)
        )
        lost, step_error, trace = (np.array(part).swapaxes(0, 1)[:lanes, None] for part in zip(*shared, strict=True))
        scores, earlier = sums[..., :2] / (sums[..., 2:4] + _TINY), lost_earlier(lost, self.times[:count])
        evidence = Evidence(scores, sums[..., 4], lost, earlier, step_error, trace)
        return Readings(matrices, np.tile(states, (lanes, 1, 1, 1)), evidence)

    def _read(
        self, assay: str, snapshot: Snapshot, parameters: np.ndarray, accuracy: Accuracy
    ) -> tuple[np.ndarray, np.ndarray]:
        """This rank's share of one assay's matrices (lane, kind, parameter, parameter), and of its sums."""
        unknowns, floor = snapshot.block.shape[1] - 1, accuracy.floor
        fim, sums = np.zeros((len(parameters), 1, unknowns, unknowns)), np.zeros((len(parameters), 5))
        for law in observe(self.model, assay, snapshot, parameters):
            for block in recorded_blocks(law, law.nodes(self.tolerance), self.model.records[assay]):
                _accumulate(block, floor, snapshot.lost, law.lanes.start, fim, sums)
        return fim, sums


def recorded_blocks(law: Law, nodes: list[Nodes], records: str) -> Iterable[np.ndarray]:
    """This rank's share of what an assay records, in blocks (outcome, column, lane). Collective."""
    if law.channels and records == "distribution":
        return (piece.block for piece in law.pieces(nodes))
    return [recorded(law.whole(nodes), records, law.group)]


@kernel
def _accumulate(
    block: np.ndarray, floor: float, lost: np.ndarray, first: int, fim: np.ndarray, sums: np.ndarray
) -> None:
    """From the lane `first` on, add F over outcomes likelier than `floor`, and sums for two means of |s/p|².

    One mean weighs alike all outcomes likelier than what is `lost`; the other weighs each by its information. The last
    sum is the information of outcomes left out, or no likelier than the noise that the most negative probability shows.
    """
    outcomes, columns, lanes = block.shape
    scaled, roots = np.empty((outcomes, columns - 1)), np.empty(outcomes)
    for lane in range(lanes):
        # Roots in a loop of their own are taken several at a time, and sums stay in registers.
        noise, rare = 0.0, abs(lost[0, first + lane]) + floor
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
            score, share = information * root * root, min(abs(block[outcome, 0, lane]), rare)
            rare_scores += share * score
            informative_scores += information * score
            shares, trace = shares + share, trace + information
            noisy += information * (block[outcome, 0, lane] < noise)
            for column in range(1, columns if root == 0 else 0):
                noisy += block[outcome, column, lane] ** 2 / max(abs(block[outcome, 0, lane]), floor / 1000)
        for place, total in enumerate((rare_scores, informative_scores, shares, trace, noisy)):
            sums[first + lane, place] += total
        product = np.dot(scaled.T, scaled)
        for row in range(columns - 1):
            for column in range(columns - 1):
                fim[first + lane, 0, row, column] += product[row, column]
