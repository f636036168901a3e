"""Caveats on a design, in plain words."""

import numpy as np

from adaptive_oed.design.problem import Problem
from adaptive_oed.design.search import Optimum
from adaptive_oed.design.whitening import NULL, spectrum

# Solver error in the entries swamps a direction that has less than this share of the information.
WEAK = 1e-7
CERTIFIED = 0.999


def search_notes(optimum: Optimum) -> list[str]:
    notes, information = [], optimum.objective.information
    if optimum.singular(optimum.cells):
        notes.append(
            "The limits leave too few cells or samples to identify the parameters of interest. This design "
            "is the best found with a trace of information added in every direction."
        )
    elif not optimum.objective.concave:
        notes.append(
            "The mean determinant is not a convex problem. This is the best design of several starts. Its "
            "bound compares it with knowing the parameters beforehand, and may be far too low."
        )
    elif (bound := optimum.bound(optimum.fractional.cells)) < CERTIFIED:
        notes.append(
            f"The search proved only that the weights are {bound:.1%} efficient. Limits on time points, gaps "
            "and least cells, and costs per time point, are not convex; with them the bound may be too low."
        )
    if missing := np.count_nonzero(~optimum.covered):
        notes.append(
            f"At {missing} of {len(optimum.covered)} parameter samples no candidate identifies the "
            "parameters of interest. The criterion leaves those samples out."
        )
    if (information.rank < len(optimum.problem.interest)).any():
        notes.append("The information is singular: the criterion covers the combinations it can identify.")
    if not optimum.problem.fim.any():
        notes.append("No candidate carries any information, so every design is as good as any other.")
    return notes


def identifiability_notes(problem: Problem, cells: np.ndarray) -> list[str]:
    """Name the combinations that `cells` and the earlier data, without the prior, leave undetermined."""
    values, vectors, scale = spectrum(problem.collected + problem.measured(cells))
    remedy = " Only the prior constrains it." if problem.study.design.prior_information else ""
    notes = []
    null = values <= NULL
    for verdict, found in (("cannot identify", null), ("barely identify", ~null & (values < WEAK))):
        if not found.any():
            continue
        sample = np.argmax(found.sum(axis=1))
        where = f" at {found.any(axis=1).sum()} of {len(found)} parameter samples" if len(found) > 1 else ""
        for direction in _sparse_basis(vectors[sample][:, found[sample]].T):
            change = _describe(direction / scale[sample], np.abs(direction) > 0.02, problem)
            notes.append(f"The data {verdict} {change}{where}.{remedy}")
    return notes


def _sparse_basis(directions: np.ndarray) -> np.ndarray:
    """Reduce the rows to echelon form, so that unrelated combinations are named apart."""
    for row in range(len(directions)):
        pivot = np.argmax(np.abs(directions[row]))
        unit = directions[row] / directions[row, pivot]
        directions = directions - np.outer(directions[:, pivot], unit)
        directions[row] = unit
    return directions


def _describe(direction: np.ndarray, involved: np.ndarray, problem: Problem) -> str:
    unknowns = [item for item, used in zip(problem.study.unknowns.items(), involved, strict=True) if used]
    if len(unknowns) == 1:
        return unknowns[0][0]
    names = ", ".join(f"ln {name}" if prior.logarithmic else name for name, prior in unknowns)
    ratio = " : ".join(f"{step:.3g}" for step in direction[involved] / direction[involved][0])
    return f"a joint change of {names} in the ratio {ratio}"
