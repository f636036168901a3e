"""The design whose worst efficiency over several priors is highest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from adaptive_oed.design.criteria import shares
from adaptive_oed.design.notes import search_notes
from adaptive_oed.design.objective import Expansion, Objective
from adaptive_oed.design.problem import CANDIDATE
from adaptive_oed.design.search import Optimum, optimise

ROBUST = "robust"


@dataclass(frozen=True)
class WorstOf(Objective):
    """min over j of ln Φⱼ(n) − offsetⱼ. Each of `parts` takes the place of a parameter sample."""

    parts: tuple[Objective, ...] = ()

    @property
    def concave(self) -> bool:
        return all(part.concave for part in self.parts)

    @property
    def batch(self) -> int:
        return max(4, super().batch // len(self.parts))

    def softened(self, softness: float) -> Self:
        return replace(super().softened(softness), parts=tuple(p.softened(softness) for p in self.parts))

    def sample_merits(self, cells: np.ndarray) -> np.ndarray:
        merits = [replace(part, ridge=self.ridge).merit(cells) for part in self.parts]
        return np.stack(merits, axis=-1) - self.offset

    def expand(self, cells: np.ndarray) -> Expansion:
        parts = [replace(part, ridge=self.ridge).expand(cells) for part in self.parts]
        merits, unused = np.array([part.merit for part in parts]) - self.offset, np.empty(0)
        return _Joint(self, merits, np.array([part.gradient for part in parts]), unused, unused, unused, parts)


@dataclass(frozen=True)
class _Joint(Expansion):
    parts: list[Expansion]

    def curvature(self, candidates: np.ndarray) -> np.ndarray:
        order = self.objective.sample_order
        share, slopes = shares(self.merits, order), self.slopes[:, candidates]
        centred = slopes - share @ slopes
        own = np.array([part.curvature(candidates) for part in self.parts])
        return np.tensordot(share, own, 1) - order * (share * centred.T) @ centred


def compare_priors(optima: Mapping[str, Optimum]) -> xr.Dataset:
    """Judge each prior's best design, and the most robust one, under every prior.

    The optima share their candidates and limits. Results run along `design` and `prior`.
    """
    every = list(optima.values())
    first, designs = every[0], [optimum.cells for optimum in every]
    # Where the search is not convex, another prior's design may beat a prior's own.
    every = [replace(own, cells=max([own.cells, *designs], key=own.merit)) for own in every]
    designs = [optimum.cells for optimum in every]
    best = np.array([optimum.objective.merit(optimum.cells) for optimum in every])
    parts = tuple(optimum.objective for optimum in every)
    worst = WorstOf(parts[0].information, parts[0].order, -math.inf, parts[0].size, offset=best, parts=parts)
    fractional, cells = optimise(worst, first.limits)
    designs.append(max([cells, *designs], key=lambda design: float(worst.merit(design))))

    efficiency = np.array([[optimum.efficiency(design) for optimum in every] for design in designs])
    ceiling = min(optimum.fractional.ceiling - own for optimum, own in zip(every, best, strict=True))
    ceiling = min(ceiling, fractional.ceiling) if worst.concave else ceiling
    notes = [f"Prior {label!r}: {note}" for label, own in optima.items() for note in search_notes(own)]
    return xr.Dataset(
        {
            "cells": (("design", *CANDIDATE), np.reshape(designs, (-1, *first.problem.grid.shape)).astype(int)),
            "efficiency": (("design", "prior"), efficiency),
            "worst_efficiency": ("design", efficiency.min(axis=1)),
            "efficiency_bound": min(efficiency[-1].min() / math.exp(ceiling), 1),
        },
        coords={"design": [*optima, ROBUST], "prior": list(optima), **first.problem.grid.coords},
        attrs=first.problem.attributes(notes),
    )
