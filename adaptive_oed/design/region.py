"""A convex set of designs in fractional cells, and the linear and quadratic programmes on it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Region:
    """lower ≤ n ≤ upper and price · n = budget. More cells never hurt, so the budget is always spent."""

    lower: np.ndarray
    upper: np.ndarray
    price: np.ndarray
    budget: float

    def best_corner(self, gradient: np.ndarray) -> np.ndarray:
        """Return the n that maximises gradient · n, by buying the best value for money first."""
        order = np.argsort(-gradient / self.price, kind="stable")
        room = (self.price * (self.upper - self.lower))[order]
        spent = np.clip(self.budget - self.price @ self.lower - (np.cumsum(room) - room), 0, room)
        cells = self.lower.copy()
        cells[order] += spent / self.price[order]
        return cells

    def centre(self) -> np.ndarray:
        """Return the n that fills the same share of every candidate's room."""
        room = self.upper - self.lower
        if not room.any():
            return self.lower.copy()
        return self.lower + room * np.clip((self.budget - self.price @ self.lower) / (self.price @ room), 0, 1)

    def rescaled(self, cells: np.ndarray) -> np.ndarray | None:
        """Return the n that spends what is not committed in the proportions of `cells`, if that fits."""
        extra = np.clip(cells, self.lower, self.upper) - self.lower
        if not extra.any():
            return None
        cells = self.lower + extra * max(self.budget - self.price @ self.lower, 0) / (self.price @ extra)
        return cells if (cells <= self.upper).all() else None


def best_step(gradient: np.ndarray, curvature: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Maximise gradient · d − ½ dᵀ curvature d over low ≤ d ≤ high and Σ d = 0, by active sets from d = 0."""
    size = len(gradient)
    diagonal = np.abs(np.diag(curvature))
    # Candidates that duplicate each other, or carry no information, leave the curvature singular.
    curvature = curvature + np.diag(1e-11 * diagonal + 1e-11 * np.abs(gradient).max())
    step = np.zeros(size)
    free = (low < 0) & (high > 0)
    for _ in range(10 * size):
        slope = gradient - curvature @ step
        if not free.any():
            free[np.argmax(np.where(step < high, slope, -np.inf))] = True
        (moving,) = np.nonzero(free)
        system = np.ones((len(moving) + 1,) * 2)
        system[:-1, :-1], system[-1, -1] = curvature[moving][:, moving], 0
        solution = np.linalg.solve(system, np.append(slope[moving], 0))
        move, level = solution[:-1] * (len(moving) > 1), solution[-1]
        bound = np.where(move > 0, high[moving], low[moving])
        reach = np.divide(bound - step[moving], move, out=np.full(len(move), np.inf), where=move != 0)
        blocked = np.argmin(reach)
        step[moving] += min(reach[blocked], 1) * move
        if reach[blocked] < 1:
            step[moving[blocked]], free[moving[blocked]] = bound[blocked], False
            continue
        pull = np.where(free, 0, (gradient - curvature @ step - level) * np.where(step >= high, -1, 1))
        if pull.max() <= 1e-11 * abs(level):
            break
        free[np.argmax(pull)] = True
    return step
