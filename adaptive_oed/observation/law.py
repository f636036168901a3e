"""The law of readings, q(y) = Σ_x Π_k P_k(y_k | x_k)·p(x), and its sensitivities.

The sum is taken one quantity at a time, by dense products with the bands of each P_k. It runs over slabs of
the first quantity's readings, each on the least box around its own counts, so a thin law needs no full grid.
The sum is linear, so each rank of a group applies it to its own counts, and none ever holds them all.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from adaptive_oed.observation.stages import Nodes, Stage
from hpc.errors import TooLargeError
from hpc.group import Group
from hpc.jit import kernel
from hpc.snapshot import Marginal

# The values that may be held at once, and that may be passed through slab by slab.
MOST_HELD, MOST_PASSED = 200_000_000, 20_000_000_000
# A count is not asked about readings further than this many standard deviations from it.
BAND = 9.0
_TILE_ROWS, _SLAB_VALUES = 128, 500_000
# Tiles start and end at multiples of this count, so that they recur as the state space changes.
_ALIGNMENT = 32
_MOST_CACHED_BYTES = 2**27
_LOOSEST, _BEYOND = 0.01, 2**40
_ALONE = Group()


class Channel(NamedTuple):
    """One quantity's stage. `slopes` (field, unknown, lane) holds the derivatives of its fields `free`."""

    stage: Stage
    free: tuple[str, ...] = ()
    slopes: np.ndarray = np.zeros((0, 0, 0))


class Piece(NamedTuple):
    """The law on the grid that `nodes` span: `block` is (outcome, column, lane), and includes the widths."""

    nodes: list[Nodes]
    block: np.ndarray

    @property
    def outcomes(self) -> np.ndarray:
        grids = np.meshgrid(*(own.readings for own in self.nodes), indexing="ij", copy=False)
        return np.stack(grids, axis=-1).reshape(-1, len(grids))


def on_grid(factors: Sequence[np.ndarray]) -> np.ndarray:
    """The product of one factor for each quantity, in the order of a piece's outcomes."""
    return reduce(np.multiply.outer, factors).ravel()


@dataclass(frozen=True)
class Law:
    """The readings of `counts` through one channel for each quantity, or through none, in some `lanes` of a solve.

    `counts` are this rank's share of those in `group`, over which all calls are collective.
    """

    lanes: slice
    counts: Marginal
    channels: tuple[Channel, ...] = ()
    group: Group = _ALONE

    def lane(self, lane: int) -> "Law":
        """The law in one of its own lanes."""
        own = slice(lane, lane + 1)
        channels = tuple(channel._replace(slopes=channel.slopes[..., own]) for channel in self.channels)
        return Law(own, self.counts._replace(block=self.counts.block[..., own].copy()), channels, self.group)

    def marginal(self, quantity: int) -> "Law":
        """The law of one quantity, whole on every rank."""
        counts = self.counts
        if counts.outcomes.shape[1] > 1 or self.group.size > 1:
            counts = counts.summed_to(quantity, self.ranges[quantity], self.group)
        return Law(self.lanes, counts, self.channels[quantity : quantity + 1])

    @cached_property
    def ranges(self) -> list[np.ndarray]:
        """Each quantity's counts from the least to the greatest."""
        return _ranges(self.counts.outcomes, self.group)

    def nodes(self, tolerance: float) -> list[Nodes]:
        """Readings over which sums give the information to within a small part of `tolerance`.

        Between two peaks, 1/q has poles near the real axis. At their worst distance, a spacing of c standard
        deviations errs by about exp(−6.9·c^(−2/3)). Grids of several quantities cannot afford that worst case,
        so each takes the widest spacing that gets its own marginal information right.
        """
        if not self.channels:
            return []
        tolerance = min(tolerance, _LOOSEST)
        sds, safe = tail_sds(tolerance), (6.9 / math.log(300 / tolerance)) ** 1.5
        chosen = []
        for quantity, (channel, counts) in enumerate(zip(self.channels, self.ranges, strict=True)):
            chosen.append(channel.stage.nodes(counts, sds, safe))
            if channel.stage.continuous and len(self.channels) > 1:
                marginal, spacing = self.marginal(quantity), widest_spacing(tolerance)
                exact = marginal._information(chosen[-1])
                while spacing > safe:
                    nodes = channel.stage.nodes(counts, sds, spacing)
                    errors = np.linalg.norm(marginal._information(nodes) - exact, axis=(1, 2))
                    if (errors <= tolerance / 10 * np.linalg.norm(exact, axis=(1, 2))).all():
                        chosen[-1] = nodes
                        break
                    spacing *= 0.8
        return chosen

    def _information(self, nodes: Nodes) -> np.ndarray:
        chances, sensitivities = np.split(self.whole([nodes]).block.transpose(2, 0, 1), [1], axis=2)
        return sensitivities.mT @ (sensitivities / np.where(chances > 1e-13, chances, np.inf))

    def pieces(self, nodes: Sequence[Nodes], *, most: int = MOST_PASSED) -> Iterator[Piece]:
        """This rank's share of the law on `nodes`, in ascending order. The law must have channels."""
        group, each = self.group, math.prod(self.counts.block.shape[1:])
        height = min(max(_SLAB_VALUES // (math.prod(len(own.readings) for own in nodes[1:]) * each), 1), _TILE_ROWS)
        # Every rank sizes up every slab, so that all refuse together, and before any work.
        slabs, total = [], 0
        for start in range(0, len(nodes[0].readings), height):
            first = Nodes(*(part[start : start + height] for part in nodes[0]))
            if box := self._box(first.readings, group):
                spanned = [first, *map(_within_reach, nodes[1:], self.channels[1:], box.ranges[1:])]
                size = each * math.prod(len(own.readings) for own in spanned)
                if (total := total + size) > most or size > MOST_HELD:
                    raise _too_large([len(own.readings) for own in nodes])
                slabs += [(box, spanned)] if size else []
        # Ranks take the slabs in turn. Each gets the others' sums over the first quantity, and does the rest.
        for start in range(0, len(slabs), group.size):
            turn = slabs[start : start + group.size]
            parts = [_apply(self.channels[0], spanned[0], box.ranges[0], box.grid(), 0) for box, spanned in turn]
            parts = group.exchange(parts + [np.empty(0)] * (group.size - len(turn)))
            for box, spanned in turn[group.rank : group.rank + 1]:
                grid = reduce(np.add, parts)
                for axis in range(1, len(spanned)):
                    grid = _apply(self.channels[axis], spanned[axis], box.ranges[axis], grid, axis)
                yield Piece(spanned, grid.reshape(-1, *grid.shape[-2:]))

    def whole(self, nodes: Sequence[Nodes]) -> Marginal:
        """This rank's share of the law in one piece."""
        if not self.channels:
            return self.counts
        parts = [(piece.outcomes, piece.block) for piece in self.pieces(nodes, most=MOST_HELD)]
        return Marginal(*map(np.concatenate, zip([part[:0] for part in self.counts], *parts, strict=True)))

    def through(self, channels: tuple[Channel, ...], tolerance: float) -> "Law":
        """The law after further channels. Those so far must give counts."""
        return replace(self, counts=self.whole(self.nodes(tolerance)), channels=channels)

    def at(self, readings: np.ndarray) -> np.ndarray:
        """The block (outcome, column, lane) at the sorted `readings` (outcome, quantity), exactly, on every rank."""
        if not self.channels:
            return self.group.sum(_look_up(*self.counts, readings))
        block = np.zeros((len(readings), *self.counts.block.shape[1:]))
        row = math.prod(map(len, self.ranges[1:])) * block[0].size
        height = min(max(4 * _SLAB_VALUES // row, 16), _TILE_ROWS)
        for start in range(0, len(readings), height):
            chunk = [
                _typed(own, channel)
                for own, channel in zip(readings[start : start + height].T, self.channels, strict=True)
            ]
            if (box := self._box(chunk[0], _ALONE)) is None:
                continue
            grid, ranges = box.grid(), box.ranges
            distinct, index = np.unique(chunk[0], return_inverse=True) if chunk[1:] else (chunk[0], slice(None))
            grid = _apply(self.channels[0], Nodes.atoms(distinct), ranges[0], grid, 0)[index]
            for channel, own, counts in zip(self.channels[1:], chunk[1:], ranges[1:], strict=True):
                # Each reading has its own row.
                distinct, index = np.unique(own, return_inverse=True)
                tile = _tile(channel, distinct, counts[0], counts[-1] + 1)[:, index, None]
                grid = _product(channel, tile, grid.reshape(len(own), len(counts), -1, *block.shape[1:]))
            block[start : start + height] = grid.reshape(-1, *block.shape[1:])
        return self.group.sum(block)

    @cached_property
    def _first_reach(self) -> tuple[np.ndarray, np.ndarray]:
        return self.channels[0].stage.reach(self.ranges[0], BAND)

    def _box(self, readings: np.ndarray, group: Group) -> "_Box | None":
        """This rank's counts that can give these readings of the first quantity, if any in `group` can."""
        near = _band(self._first_reach, readings)
        rows = slice(
            *np.searchsorted(self.counts.outcomes[:, 0], self.ranges[0][0] + np.array([near.start, near.stop]))
        )
        outcomes, block = (part[rows] for part in self.counts)
        ranges = _ranges(outcomes, group)
        if not len(ranges[0]):
            return None
        if group.size > 1:
            ranges[0] = _ranges(outcomes, _ALONE)[0] if len(outcomes) else ranges[0][:1]
        if group.max(math.prod(map(len, ranges)) * math.prod(block.shape[1:])) > MOST_HELD:
            raise _too_large(list(map(len, ranges)))
        return _Box(outcomes, block, ranges)


class _Box(NamedTuple):
    outcomes: np.ndarray
    block: np.ndarray
    ranges: list[np.ndarray]

    def grid(self) -> np.ndarray:
        """(*count, column, lane)."""
        shape = *map(len, self.ranges), *self.block.shape[1:]
        if math.prod(shape) == self.block.size:
            return self.block.reshape(shape)
        grid = np.zeros(shape)
        grid[tuple(own - counts[0] for own, counts in zip(self.outcomes.T, self.ranges, strict=True))] = self.block
        return grid


def _ranges(outcomes: np.ndarray, group: Group) -> list[np.ndarray]:
    """Each quantity's counts in `group` from the least to the greatest, or none if there are no outcomes."""
    bounds = group.max([(own.max(initial=-_BEYOND), -own.min(initial=_BEYOND)) for own in outcomes.T])
    return [np.arange(-negated, highest + 1) for highest, negated in bounds]


@kernel
def _look_up(outcomes: np.ndarray, block: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The rows of `block` at `readings`, or zeros. Both `outcomes` and `readings` are sorted."""
    found, outcome = np.zeros((len(readings), block.shape[1], block.shape[2])), 0
    for reading in range(len(readings)):
        order = -1
        while outcome < len(outcomes):
            order = 0
            for quantity in range(readings.shape[1]):
                order = order or outcomes[outcome, quantity] - readings[reading, quantity]
            if order >= 0:
                break
            outcome += 1
        for column in range(block.shape[1] if order == 0 else 0):
            for lane in range(block.shape[2]):
                found[reading, column, lane] = block[outcome, column, lane]
    return found


def tail_sds(tolerance: float) -> float:
    """Beyond this many standard deviations lies under a tenth of `tolerance` of a normal law's fourth moment."""
    return math.sqrt(-2 * math.log(tolerance)) + 1.6


def widest_spacing(tolerance: float) -> float:
    """The spacing, in standard deviations, at which the trapezoid rule gets that moment equally right."""
    return math.pi * math.sqrt(2 / math.log(1e4 / tolerance))


def _too_large(shape: Sequence[int]) -> TooLargeError:
    return TooLargeError(f"noise cannot be applied to a grid of {' × '.join(map(str, shape))} readings")


def _typed(readings: np.ndarray, channel: Channel) -> np.ndarray:
    """Counts come as real numbers if another quantity of their assay is real."""
    return readings if channel.stage.real else readings.astype(np.int64)


def _band(reach: tuple[np.ndarray, np.ndarray], readings: np.ndarray) -> slice:
    """The counts that can give any of the sorted `readings`."""
    near = np.flatnonzero((reach[0] <= readings[-1]) & (reach[1] >= readings[0]))
    return slice(near[0], near[-1] + 1) if len(near) else slice(0, 0)


def _within_reach(nodes: Nodes, channel: Channel, counts: np.ndarray) -> Nodes:
    low, high = channel.stage.reach(counts, BAND)
    near = slice(np.searchsorted(nodes.readings, low.min()), np.searchsorted(nodes.readings, high.max(), "right"))
    return Nodes(nodes.readings[near], nodes.widths[near])


def _apply(channel: Channel, nodes: Nodes, counts: np.ndarray, grid: np.ndarray, axis: int) -> np.ndarray:
    """Turn one axis of `grid` (*count, column, lane) from `counts` into `nodes`."""
    stacked = grid.reshape(math.prod(grid.shape[:axis]), len(counts), -1, *grid.shape[-2:])
    reach = channel.stage.reach(counts, BAND) if len(nodes.readings) > _TILE_ROWS else None
    parts = []
    for start in range(0, len(nodes.readings), _TILE_ROWS):
        readings, widths = (part[start : start + _TILE_ROWS] for part in nodes)
        near = _band(reach, readings) if reach else slice(0, len(counts))
        tile = _tile(channel, readings, counts[0] + near.start, counts[0] + near.stop)
        parts.append(_product(channel, tile * widths[:, None] if channel.stage.continuous else tile, stacked[:, near]))
    whole = np.concatenate(parts, axis=1) if reach else parts[0]
    return whole.reshape(*grid.shape[:axis], -1, *grid.shape[axis + 1 :])


def _product(channel: Channel, tile: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Sum `tile` (1 + field, ..., reading, count) against `grid` (before, count, after, column, lane).

    By the product rule, each sensitivity gains the tile's derivatives applied to the probabilities.
    """
    before, counts, after, columns, lanes = grid.shape
    read = (tile[0] @ grid.reshape(before, counts, after * columns * lanes)).reshape(before, -1, after, columns, lanes)
    if channel.free:
        chances = grid[..., 0, :].reshape(before, counts, after * lanes)
        for derivative, slopes in zip(tile[1:], channel.slopes, strict=True):
            change = (derivative @ chances).reshape(before, -1, after, lanes)
            for unknown in np.flatnonzero(slopes.any(axis=1)):
                read[..., 1 + unknown, :] += change * slopes[unknown]
    return read


class _Tiles(dict[tuple, np.ndarray]):
    """Known noise needs the same tiles in every solve, and unknown noise at every time of one."""

    bytes = 0

    def __call__(self, channel: Channel, readings: np.ndarray, start: int, stop: int) -> np.ndarray:
        """(1 + field, reading, count) for the counts from `start` up to `stop`."""
        first, end = start - start % _ALIGNMENT, stop + _ALIGNMENT - stop % _ALIGNMENT
        key = channel.stage, channel.free, readings.tobytes(), first, end
        if (tile := self.get(key)) is None:
            if self.bytes > _MOST_CACHED_BYTES:
                self.clear()
                self.bytes = 0
            tile = self[key] = np.array(channel.stage.chances(readings[:, None], np.arange(first, end), channel.free))
            self.bytes += tile.nbytes
        return tile[..., start - first : stop - first]


_tile = _Tiles()
