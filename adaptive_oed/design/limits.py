"""What the laboratory allows. A *candidate* is a condition, assay and time; with cells it is a *sample*."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptive_oed.design.region import Region
from adaptive_oed.errors import InputError

# So that rounding does not forbid 3 × 0.1 on a budget of 0.3.
SLACK = 1e-13


@dataclass(frozen=True)
class Limits:
    """Candidates run over the `times` fastest. A fixed number of cells is an `exact` budget at price 1."""

    times: np.ndarray  # (time,), increasing
    price: np.ndarray  # (candidate,): of a cell
    fee: np.ndarray  # (candidate,): of taking the sample at all
    budget: float
    exact: bool
    least: int
    most: float
    time_points: int
    gap: float

    @cached_property
    def time_index(self) -> np.ndarray:
        return np.arange(len(self.price)) % len(self.times)

    @cached_property
    def capacity(self) -> np.ndarray:
        """The most cells that each candidate could hold alone."""
        most = np.minimum(self.most, self.affordable(self.budget - self.fee, self.price))
        return np.where(most >= self.least, most, 0)

    def affordable(self, money: np.ndarray, price: np.ndarray) -> np.ndarray:
        return np.floor((money + SLACK * self.budget) / price)

    def cost(self, cells: np.ndarray) -> np.ndarray:
        return cells @ self.price + (cells > 0) @ self.fee

    def spread(self, proportions: np.ndarray) -> np.ndarray:
        """Return the fractional cells in these `proportions` that use up the budget, whatever the limits."""
        return proportions * max(self.budget - (proportions > 0) @ self.fee, 0) / (proportions @ self.price)

    def times_used(self, cells: np.ndarray) -> np.ndarray:
        return (cells > 0).reshape(*cells.shape[:-1], len(self.price) // len(self.times), len(self.times)).any(-2)

    def too_close(self, interval: np.ndarray) -> np.ndarray:
        return interval < self.gap * (1 - 1e-9)

    def allows_times(self, cells: np.ndarray) -> np.ndarray:
        used = self.times_used(cells)
        latest = np.maximum.accumulate(np.where(used, self.times, -np.inf), axis=-1)
        crowded = used[..., 1:] & self.too_close(self.times[1:] - latest[..., :-1])
        return (used.sum(axis=-1) <= self.time_points) & ~crowded.any(axis=-1)

    def allows(self, cells: np.ndarray, *, unfinished: bool = False) -> np.ndarray:
        """Return whether each design in `cells` (..., candidate) is within the limits."""
        left = 1 - self.cost(cells) / self.budget
        paid = (left >= -2 * SLACK) & ((left <= SLACK) | unfinished | (not self.exact))
        sized = ((cells == 0) | ((cells >= self.least) & (cells <= self.most))).all(axis=-1)
        return paid & sized & self.allows_times(cells)

    def relaxed(self, taken: np.ndarray, barred: np.ndarray) -> Region | None:
        """Return a region around the allowed designs with cells in `taken` and none in `barred` (masks).

        The others pay their fee in proportion to their cells, which understates it. None if it is empty.
        """
        fixed = self.times_used(taken)
        near = self.too_close(np.abs(self.times[:, None] - self.times[fixed])).any(axis=1)
        closed = ~fixed & (near | (fixed.sum() >= self.time_points))
        lower = self.least * taken.astype(float)
        left = self.budget - self.cost(lower)
        unpayable = ~taken & (self.affordable(left - self.fee, self.price) < self.least)
        upper = np.where(barred | closed[self.time_index] | unpayable, 0, self.capacity)
        price = self.price + np.where(taken, 0, self.fee / np.maximum(upper, 1))
        budget = self.budget - self.fee @ taken
        if left < -2 * SLACK * self.budget or not upper.any() or (self.exact and upper.sum() < budget):
            return None
        return Region(lower, upper, price, min(budget, price @ upper))

    @cached_property
    def roomiest(self) -> np.ndarray:
        """The candidates of a largest set that can be sampled together."""
        chosen = [0]
        for index, time in enumerate(self.times[1:], start=1):
            if len(chosen) < self.time_points and not self.too_close(time - self.times[chosen[-1]]):
                chosen.append(index)
        return np.flatnonzero(np.isin(self.time_index, chosen))

    def some_design(self) -> np.ndarray:
        """Return an allowed design, or raise an `InputError` that names the limits in conflict."""
        cells = np.zeros(len(self.price))
        if not self.exact:
            if not self.capacity.any():
                raise InputError(
                    f"design.budget is {self.budget:g}, but the cheapest sample costs "
                    f"{(self.fee + self.least * self.price).min():g} (cost_per_time_point, and "
                    f"cost_per_cell for min_cells_per_sample = {self.least}). Raise the budget"
                )
            cells[np.argmax(self.capacity)] = self.capacity.max()
            return cells
        total = int(self.budget)
        samples = max(1, int(np.ceil(total / self.most)))
        if samples > len(self.roomiest):
            causes = [f"time_points = {self.time_points}"] * (self.time_points < len(self.times))
            causes += [f"min_gap = {self.gap:g}"] * (self.gap > 0)
            raise InputError(
                f"design: {total:,} cells do not fit. There is room for {len(self.roomiest)} samples"
                f"{' with ' + ' and '.join(causes) if causes else ''}, each of max_cells_per_sample = "
                f"{self.most:g}. Ask for fewer cells or relax a limit"
            )
        if samples * self.least > total:
            most = f" and max_cells_per_sample = {self.most:g}" if samples > 1 else ""
            raise InputError(
                f"design: {total:,} cells cannot be split into samples with min_cells_per_sample = "
                f"{self.least}{most}. Change the number of cells or relax a limit"
            )
        cells[self.roomiest[:samples]] = (total + np.arange(samples)) // samples
        return cells
