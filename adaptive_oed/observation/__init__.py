"""What an assay reads, given the true counts: as a law with sensitivities, or cell by cell."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from adaptive_oed.model import Model
from adaptive_oed.observation.chains import build_chains, build_stages
from adaptive_oed.observation.intensity import Intensity
from adaptive_oed.observation.law import Channel, Law
from adaptive_oed.observation.stages import EXACT, Matrix, Stage
from hpc.accuracy import TIGHTEST
from hpc.errors import SolveError
from hpc.group import Group
from hpc.snapshot import Marginal, Snapshot

# A matrix must have a row for all but this share of drawn cells. That of a law is the solver's tolerance.
_MOST_DRAWN_BEYOND = 0.01


def true_counts(model: Model, assay: str, snapshot: Snapshot, lanes: int) -> Marginal:
    """This rank's share of the law of what the assay counts, before any noise. Collective."""
    outcomes, block = snapshot.marginal(model.observed[assay])
    return Marginal(outcomes, np.ascontiguousarray(block[:, :, :lanes]))


def observe(model: Model, assay: str, snapshot: Snapshot, parameters: np.ndarray, *, slope: bool = False) -> list[Law]:
    """The law of the readings, with one lane for each of `parameters`. Lanes of equal noise share a `Law`.

    With `slope` it is the derivative by time. Collective.
    """
    counts = true_counts(model, assay, snapshot.rate_of_change() if slope else snapshot, len(parameters))
    return distort(model, assay, counts, parameters, snapshot.space.group, checked=not slope)


def distort(
    model: Model, assay: str, counts: Marginal, parameters: np.ndarray, group: Group, *, checked: bool = True
) -> list[Law]:
    """As `observe`, from this rank's share of the law of the true counts."""
    if (noise := model.noise.get(assay)) is None:
        return [Law(slice(0, len(parameters)), counts, (), group)]
    values, laws = noise.values(parameters), []
    for _, alike in groupby(range(len(parameters)), key=lambda lane: values[:, 0, lane].tobytes()):
        members = list(alike)
        lanes = slice(members[0], members[-1] + 1)
        chains = build_chains(noise, values[..., lanes])
        law = Law(lanes, counts._replace(block=np.ascontiguousarray(counts.block[..., lanes])), (), group)
        # Chains end together, since only the last layer may give real numbers.
        for left in range(max(map(len, chains)), 0, -1):
            layer = tuple(chain[-left] if left <= len(chain) else Channel(EXACT) for chain in chains)
            law = law.through(layer, TIGHTEST)
            for channel, own in zip(layer, law.counts.outcomes.T, strict=True):
                if checked and isinstance(channel.stage, Matrix):
                    beyond = group.sum(law.counts.block[own >= channel.stage.size, 0].sum(axis=0)).max()
                    _check_rows(assay, channel.stage, beyond, model.tolerance)
        laws.append(law)
    return laws


def draw_readings(
    model: Model, assay: str, counts: np.ndarray, theta: np.ndarray, condition: str, random: np.random.Generator
) -> np.ndarray:
    """Readings (cell, quantity) of cells with the true `counts` (cell, species), for the unknowns `theta`.

    They are integers unless the assay reads a real number.
    """
    return add_noise(model, assay, counts @ model.observed[assay].T, theta, condition, random)


def add_noise(
    model: Model, assay: str, quantities: np.ndarray, theta: np.ndarray, condition: str, random: np.random.Generator
) -> np.ndarray:
    """As `draw_readings`, from the true `quantities` (cell, quantity)."""
    if assay not in model.noise:
        return quantities
    parameters = model.parameters(np.atleast_2d(theta), [model.conditions.index(condition)])
    columns = []
    for stages, column in zip(build_stages(model.noise[assay], parameters), quantities.T, strict=True):
        for stage in stages:
            if isinstance(stage, Matrix):
                # One stray cell of a few proves nothing.
                beyond = (np.count_nonzero(column >= stage.size) - 1) / max(len(column), 1)
                _check_rows(assay, stage, beyond, max(_MOST_DRAWN_BEYOND, 10 * model.tolerance))
            column = stage.draw(column, random)
        columns.append(column)
    return np.column_stack(columns)


def cumulative_readings(
    model: Model, assay: str, snapshot: Snapshot, parameters: np.ndarray, values: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """For each quantity, P(reading ≤ value) as (value, lane) at its own `values`. No outliers are added. Collective."""
    found = [np.zeros((len(own), len(parameters))) for own in values]
    for law in observe(model, assay, snapshot, parameters):
        for quantity, own in enumerate(values):
            marginal = law.marginal(quantity)
            if marginal.channels and isinstance(stage := marginal.channels[0].stage, Intensity):
                counts, block = marginal.counts
                chances = stage.cumulative(np.asarray(own, float)[:, None], counts[:, 0]) @ block[:, 0]
            else:
                readings, block = marginal.whole(marginal.nodes(TIGHTEST))
                sums = np.cumsum(np.insert(block[:, 0], 0, 0, axis=0), axis=0)
                chances = sums[np.searchsorted(readings[:, 0], own, "right")]
            found[quantity][:, law.lanes] = chances.clip(0, 1)
    return found


def reading_moments(model: Model, assay: str, parameters: np.ndarray, states: np.ndarray) -> np.ndarray:
    """[μ | Σ] (time, quantity, 1 + quantity) of the readings, from that of the species, for one parameter set."""
    observed = model.observed[assay]
    means, covariance = observed @ states[..., :1], observed @ states[..., 1:] @ observed.T
    chains: list[list[Stage]] = build_stages(model.noise[assay], parameters[None]) if assay in model.noise else []
    for quantity, stages in enumerate(chains):
        for stage in stages:
            gain, offset, added = stage.moments(means[:, quantity, 0], covariance[:, quantity, quantity])
            covariance[:, quantity] *= gain
            covariance[:, :, quantity] *= gain
            covariance[:, quantity, quantity] += added
            means[:, quantity] = gain * means[:, quantity] + offset
    return np.concatenate([means, covariance], axis=2)


def _check_rows(assay: str, matrix: Matrix, beyond: float, most: float) -> None:
    if beyond > most:
        raise SolveError(
            f"assays.{assay}.noise: the matrix ends at the count {matrix.size - 1}, but {beyond:.2%} of cells have "
            f'more. Add rows or, if the last holds for them too, put {{ kind = "saturation", limit = '
            f"{matrix.size - 1} }} before it"
        )
