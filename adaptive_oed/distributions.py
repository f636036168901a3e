"""Means, standard deviations and observed distributions at one parameter set."""

from typing import NamedTuple

import numpy as np
import sympy
import xarray as xr

from adaptive_oed.model import Model
from adaptive_oed.model.relaxation import relaxation_times
from adaptive_oed.model.sweep import Batch, Sweep, form_batches
from adaptive_oed.model.tapes import compile_tape
from adaptive_oed.observation import true_counts
from adaptive_oed.observation.tables import distinct_rows, read_tables
from adaptive_oed.storage import provenance
from adaptive_oed.study import Study
from adaptive_oed.study.sampling import nominal_values
from adaptive_oed.study.symbolic import interpret
from hpc.accuracy import TIGHTEST, Accuracy
from hpc.errors import AccuracyError
from hpc.group import Group
from hpc.ranks import Pool
from hpc.snapshot import Snapshot
from hpc.tape import Tape

_TIGHTENING = 30
# A moment under this share of its largest, or under this many molecules, is judged against that.
_NEGLIGIBLE = 1e-6


class Solution(NamedTuple):
    """`moments` is (time, mean or sd, species or derived quantity).

    `laws[assay][time]` holds counts before noise, and their chances.
    """

    moments: np.ndarray
    laws: dict[str, list[tuple[np.ndarray, np.ndarray]]]
    lost: np.ndarray
    states: int


class SolutionSweep(Sweep[Solution]):
    """Solves ever more tightly, until two solves in a row agree on every mean and standard deviation."""

    def __init__(self, model: Model, times: np.ndarray, tolerance: float, *, derived: Tape | None = None) -> None:
        super().__init__(model)
        self.times, self.tolerance, self.derived = times, tolerance, derived

    def solve(self, batch: Batch, parameters: np.ndarray, group: Group) -> list[Solution]:
        bound = self.tolerance / _TIGHTENING
        rough = self._attempt(parameters, group, bound)
        while bound > TIGHTEST:
            bound /= _TIGHTENING
            fine = self._attempt(parameters, group, max(bound, TIGHTEST))
            before, after = (np.array([solution.moments for solution in both]) for both in (rough, fine))
            before, after = np.nan_to_num(before), np.nan_to_num(after)
            scale = np.maximum(np.abs(after), _NEGLIGIBLE * np.maximum(np.abs(after).max(axis=1, keepdims=True), 1))
            # Near zero a root magnifies the variance's rounding, so an sd gets the root of that floor.
            scale[:, :, 1] = np.maximum(scale[:, :, 1], np.sqrt(_NEGLIGIBLE))
            if (np.abs(after - before) <= self.tolerance * scale).all():
                return fine
            rough = fine
        raise AccuracyError("the means and standard deviations do not settle. Raise solver.tolerance")

    def _attempt(self, parameters: np.ndarray, group: Group, bound: float) -> list[Solution]:
        moments, lost = [], []
        laws: dict[str, list] = {assay: [] for assay in self.model.observed}
        snapshots = self.model.solver.solve(parameters, self.times, Accuracy(bound, bound), group)
        for snapshot, time in zip(snapshots, self.times, strict=True):
            moments.append(self._moments(snapshot, parameters, time))
            lost.append(snapshot.lost[0].clip(0))
            for assay, history in laws.items():
                history.append(true_counts(self.model, assay, snapshot, len(parameters)).collected(group))
        return [
            Solution(
                np.array(moments)[..., lane],
                {assay: [(law[0], law[1][:, 0, lane].clip(0)) for law in history] for assay, history in laws.items()},
                np.array(lost)[:, lane],
                snapshot.most_states,
            )
            for lane in range(len(parameters))
        ]

    def _moments(self, snapshot: Snapshot, parameters: np.ndarray, time: float) -> np.ndarray:
        """(mean or sd, species or derived quantity, lane), given that the cell is in the state space."""
        space, lanes = snapshot.space, slice(len(parameters))
        probability = snapshot.block[:, 0, lanes] / (1 - snapshot.lost[0, lanes])
        columns = space.counts.T[: space.network.shown_species, :, None]
        moments = np.stack([_mean_and_sd(column, probability, space.group) for column in columns], axis=1).clip(0)
        if self.derived is None:
            return moments
        values = self.derived.over_states(parameters, space.counts, time).swapaxes(0, 1)
        derived = np.stack([_derived_moments(own, probability, space.group) for own in values], axis=1)
        return np.concatenate([moments, derived], axis=1)


def _mean_and_sd(values: np.ndarray, probability: np.ndarray, group: Group) -> np.ndarray:
    """Both arrays are (state, lane)."""
    mean = group.sum((values * probability).sum(axis=0))
    return np.array([mean, np.sqrt(group.sum((np.square(values - mean) * probability).sum(axis=0)).clip(0))])


def _derived_moments(values: np.ndarray, probability: np.ndarray, group: Group) -> np.ndarray:
    """NaN for a quantity that is undefined in a state that has probability."""
    finite = np.isfinite(values)
    # Measured from its least, a quantity that does not vary has no sd at all.
    least = -group.max(np.max(-values, axis=0, where=finite & (probability > 0), initial=-np.finfo(float).max))
    moments = _mean_and_sd(np.where(finite & (probability != 0), values - least, 0), probability, group)
    moments[0] += least
    return np.where(group.sum((probability * ~finite).sum(axis=0)) > TIGHTEST, np.nan, moments)


def solve_conditions(study: Study, theta: np.ndarray, times: np.ndarray, pool: Pool) -> dict[str, Solution]:
    """The solution under each condition, at the one row of `theta`."""
    model = Model(study, sensitivities=False)
    batches = form_batches(model, theta, np.zeros(1, int), range(len(study.conditions)))
    derived = None
    if study.derived:
        names = ([*map(sympy.Symbol, own)] for own in (study.parameters, study.species))
        derived = compile_tape(list(interpret(study).derived.values()), *names)
    results = SolutionSweep(model, times, study.solver.tolerance, derived=derived).run(pool, batches)
    return dict(zip(study.conditions, (solution for batch in results for solution in batch), strict=True))


def solve_study(study: Study, times: np.ndarray, pool: Pool) -> xr.Dataset:
    """The labelled solution at the nominal values; with a stationary start, its relaxation time too."""
    data = _label(study, solve_conditions(study, nominal_values(study), times, pool), times)
    if study.start == "stationary":
        data["relaxation_time"] = (
            "condition",
            relaxation_times(Model(study, sensitivities=False), pool, before_start=True),
        )
    return data


def _label(study: Study, solutions: dict[str, Solution], times: np.ndarray) -> xr.Dataset:
    axes, moments = ("condition", "time"), np.array([solution.moments for solution in solutions.values()])
    data = xr.Dataset(
        {
            "mean": ((*axes, "species"), moments[:, :, 0]),
            "sd": ((*axes, "species"), moments[:, :, 1]),
            "lost_probability": (axes, [solution.lost for solution in solutions.values()]),
        },
        coords={"condition": list(solutions), "time": times, "species": [*study.species, *study.derived]},
        attrs=provenance(study) | {"states": max(solution.states for solution in solutions.values())},
    )
    for assay, settings in study.assays.items():
        laws = [law for solution in solutions.values() for law in solution.laws[assay]]
        if any(settings.chains):
            true = {condition: solution.laws[assay] for condition, solution in solutions.items()}
            read = read_tables(Model(study, sensitivities=False), assay, true)
            laws = [(law.readings, law.chances) for own in read.values() for law in own]
        outcomes, places = distinct_rows(np.concatenate([law[0] for law in laws]))
        table = np.zeros((len(laws), len(outcomes)))
        rows = np.repeat(np.arange(len(laws)), [len(law[1]) for law in laws])
        table[rows, places.ravel()] = np.concatenate([law[1] for law in laws])
        # netCDF reads a slash as a path.
        name = assay.replace("/", "_")
        data[f"probability_{name}"] = ((*axes, f"outcome_{name}"), table.reshape(len(solutions), len(times), -1))
        if any(settings.real):
            density = table.copy()
            density[rows, places.ravel()] /= np.concatenate([law.volumes for own in read.values() for law in own])
            data[f"density_{name}"] = data[f"probability_{name}"].copy(data=density.reshape(*moments.shape[:2], -1))
        data.coords[f"quantity_{name}"] = list(settings.observe)
        data[f"reading_{name}"] = (f"outcome_{name}", f"quantity_{name}"), outcomes
    return data
