"""Laws of readings at the nominal values, as plain tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptive_oed.model import Model
from adaptive_oed.observation import distort
from adaptive_oed.observation.law import tail_sds, widest_spacing
from hpc.group import Group
from hpc.snapshot import Marginal

# Outcomes (outcome, quantity) and their probabilities.
Table = tuple[np.ndarray, np.ndarray]
# In standard deviations. The density of one quantity is fine enough to plot.
_PLOTTED_SPACING = 0.25


class ReadTable(NamedTuple):
    """Where readings are continuous, each stands for a volume, and `chances` is the density times that."""

    readings: np.ndarray
    chances: np.ndarray
    volumes: np.ndarray


def read_tables(model: Model, assay: str, true: Mapping[str, Sequence[Table]]) -> dict[str, list[ReadTable]]:
    """Apply the noise to each condition's laws of true counts. Laws of equal noise share their readings."""
    laws = {}
    for condition, tables in true.items():
        parameters = model.parameters(model.nominal[None], [model.conditions.index(condition)])
        marginals = (Marginal(outcomes, chances[:, None, None]) for outcomes, chances in tables)
        laws[condition] = [distort(model, assay, counts, parameters, Group())[0] for counts in marginals]
    every = zip(*(law.ranges for own in laws.values() for law in own), strict=True)
    ranges = [np.arange(min(own[0] for own in spans), max(own[-1] for own in spans) + 1) for spans in every]
    sds = tail_sds(model.tolerance)
    spacing = widest_spacing(model.tolerance) if len(ranges) > 1 else _PLOTTED_SPACING
    read: dict[str, list[ReadTable]] = {condition: [] for condition in laws}
    for condition, own in laws.items():
        for law in own:
            nodes = [
                stage.nodes(counts, sds, spacing) for (stage, *_), counts in zip(law.channels, ranges, strict=True)
            ]
            readings, block = law.whole(nodes)
            widths = [axis.widths[axis.readings.searchsorted(at)] for axis, at in zip(nodes, readings.T, strict=True)]
            read[condition].append(ReadTable(readings, block[:, 0, 0], np.prod(widths, axis=0)))
    return read


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct rows, and each row's place among them. Several times as fast as `np.unique` over an axis."""
    places = pd.DataFrame(rows).groupby(list(range(rows.shape[1]))).ngroup().to_numpy()
    distinct = np.empty((places.max() + 1, rows.shape[1]), rows.dtype)
    distinct[places] = rows
    return distinct, places
