"""What a solved law makes of each sample of cells.

Each cell is independent (Fox, Neuert and Munsky 2020, Eq. 2). Real cells can contradict any model, so a
reading y has the probability (1 − η)·p(y | θ) + η·q(y), where η is `data.outlier_fraction` and q is a
fixed, normalised law with a heavy tail. For continuous readings both are densities.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_oed.data import Cells, Snapshot
from adaptive_oed.data.cells import pool as pool_snapshots
from adaptive_oed.errors import at
from adaptive_oed.model import Model
from adaptive_oed.observation import condensing
from adaptive_oed.observation.chains import build_stages
from adaptive_oed.observation.intensity import Intensity
from adaptive_oed.observation.law import Law, on_grid
from adaptive_oed.observation.outliers import Scale, outlier_law
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import nominal_values
from hpc.jit import kernel

# The error allowed in a log-likelihood, per unit of `solver.tolerance`.
NATS_PER_TOLERANCE = 100
# A reading this improbable is so far out that lost probability would not have reached it.
_REMOTE = 1e-8
# The condensed forms kept of each histogram.
_MOST_CONDENSED = 20


class Histogram(NamedTuple):
    """`counts` cells gave the sorted `readings` (outcome, quantity); `background` is η·q there.

    `scales` describes each quantity's readings, if the assay has noise.
    """

    assay: str
    readings: np.ndarray
    counts: np.ndarray
    background: np.ndarray
    scales: tuple[Scale, ...]


class Evaluation(NamedTuple):
    """Values for one parameter set, or stacked for many. Derivatives are on the information scale.

    `information` is the expected Fisher information of all cells. `unexplained` counts, for each
    histogram, the cells likelier to be outliers than not. `error` bounds what lost probability does
    to the value. A set that cannot be solved has the value −∞.
    """

    value: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    unexplained: np.ndarray
    error: np.ndarray

    def rows(self, rows: slice) -> "Evaluation":
        """A view of some parameter sets."""
        return Evaluation(*(part[rows] for part in self))


class Histograms:
    """The cells of each condition, assay and time, which `labels` lists, with replicates pooled."""

    def __init__(self, model: Model, study: Study, cells: Cells, tolerance: float) -> None:
        self.model, self.tolerance, self.inlier_share = model, tolerance, 1 - study.data.outlier_fraction
        snapshots = cells.samples()
        self.labels = [snapshot.labels[:3] for snapshot in snapshots]
        self.outlier_share, self.cells = study.data.outlier_fraction, cells.total
        # q must not move with θ, nor with the nominal values, which the posterior does not depend on.
        medians = nominal_values(study.without_nominal_values())
        self.histograms = [self._histogram(snapshot, medians) for snapshot in snapshots]
        self._condensed: dict[tuple[int, bytes], Histogram] = {}

    def _histogram(self, snapshot: Snapshot, medians: np.ndarray) -> Histogram:
        scales: tuple[Scale, ...] = ()
        if noise := self.model.noise.get(snapshot.assay):
            parameters = self.model.parameters(medians, [self.model.conditions.index(snapshot.condition)])
            scales = tuple(map(Scale.of, build_stages(noise, parameters, checked=False)))
            with at(f"assay {snapshot.assay!r}, condition {snapshot.condition!r}, time {snapshot.time:g}"):
                settled = [scale.settle(own) for scale, own in zip(scales, snapshot.readings.T, strict=True)]
            (snapshot,) = pool_snapshots([replace(snapshot, readings=np.column_stack(settled))])
        background = self._background(scales, snapshot.readings)
        return Histogram(snapshot.assay, snapshot.readings, snapshot.counts, background, scales)

    def _background(self, scales: tuple[Scale, ...], readings: np.ndarray) -> np.ndarray:
        if not scales:
            return self.outlier_share * outlier_law(readings)
        return self.outlier_share * np.prod([*map(Scale.outliers, scales, readings.T)], axis=0)

    def add(self, found: Evaluation, index: int, law: Law) -> np.ndarray:
        """Add one histogram to `found`; returns the most that a unit of probability could change its value."""
        _, readings, counts, background, scales = self._few(index, law)
        block = law.at(readings)
        if law.channels:
            # Over these volumes densities become probabilities, which is what leverage is counted in.
            volumes = _volumes(law, readings)
            block, background = block * volumes[:, None, None], background * volumes
            found.value[:] -= counts @ np.log(volumes)
        leverage, found.unexplained[:, index] = _score(
            block, counts, background, self.inlier_share, found.value, found.gradient
        )
        if block.shape[1] > 1:
            information = np.zeros_like(found.information)
            for part, outliers in self._outcomes(law, scales):
                mixed = np.maximum(part[:, 0], 0) + self.outlier_share * outliers[:, None]
                scaled = (part[:, 1:] / np.sqrt(mixed)[:, None]).transpose(2, 1, 0).copy()
                information += scaled @ scaled.transpose(0, 2, 1)
            found.information[:] += counts.sum() * law.group.sum(information)
        return leverage

    def _few(self, index: int, law: Law) -> Histogram:
        """The histogram, or a much shorter one that gives the same sums to a tenth of the error allowed."""
        histogram = self.histograms[index]
        if len(law.channels) != 1 or len(histogram.counts) < condensing.FEWEST:
            return histogram
        if not isinstance(stage := law.channels[0].stage, Intensity) or not stage.continuous:
            return histogram
        readings = histogram.readings[:, 0]
        widths = condensing.bin_widths(stage, readings, self.cells, NATS_PER_TOLERANCE * self.tolerance / 10)
        if (key := (index, widths.tobytes())) not in self._condensed:
            if len(self._condensed) > _MOST_CONDENSED * len(self.histograms):
                self._condensed.clear()
            places, weights = condensing.condense(readings, histogram.counts, widths)
            background = self._background(histogram.scales, places[:, None])
            self._condensed[key] = histogram._replace(readings=places[:, None], counts=weights, background=background)
        return self._condensed[key]

    def _outcomes(self, law: Law, scales: tuple[Scale, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """This rank's share of the law in blocks, each with q at its outcomes."""
        if not law.channels:
            yield law.counts.block, outlier_law(law.counts.outcomes)
            return
        for nodes, block in law.pieces(law.nodes(self.tolerance)):
            pairs = zip(scales, nodes, strict=True)
            yield block, on_grid([scale.outliers(own.readings) * own.widths for scale, own in pairs])


def _volumes(law: Law, readings: np.ndarray) -> np.ndarray:
    """One over the greatest density that any count has near each reading; 1 for atoms."""
    volumes = np.ones(len(readings))
    for (stage, *_), own in zip(law.channels, readings.T, strict=True):
        if isinstance(stage, Intensity):
            volumes *= np.where(stage.intervals(own)[2], 1, math.sqrt(2 * math.pi) * stage.resolution(own))
    return volumes


@kernel
def _score(
    block: np.ndarray,
    counts: np.ndarray,
    background: np.ndarray,
    inlier_share: float,
    value: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the readings, whose law is `block`, to `value` and `gradient`.

    Returns, for each lane, the largest count over its probability, and the unexplained cells.
    """
    leverage, unexplained = np.zeros(len(value)), np.zeros(len(value))
    for reading in range(len(counts)):
        for lane in range(len(value)):
            explained = inlier_share * max(block[reading, 0, lane], 0.0)
            mixed = explained + background[reading]
            value[lane] += counts[reading] * math.log(mixed)
            unexplained[lane] += counts[reading] * (explained < background[reading])
            leverage[lane] = max(leverage[lane], counts[reading] / max(mixed, _REMOTE))
            for column in range(1, block.shape[1] if explained else 0):
                gradient[lane, column - 1] += counts[reading] * inlier_share * block[reading, column, lane] / mixed
    return leverage, unexplained
