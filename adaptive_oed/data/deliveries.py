"""Reads the files given for a fit, and keeps cells from being counted twice."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from adaptive_oed.data import Cells, Snapshot, TableSource, question_times, read_cells
from adaptive_oed.errors import InputError
from adaptive_oed.study import Study

# A histogram that new cells would repeat with a smaller chance than this is a copy.
COINCIDENCE = 1e-7


class Delivery(NamedTuple):
    source: TableSource
    name: str
    cells: Cells


def read_deliveries(study: Study, sources: Sequence[TableSource], **labels: Any) -> list[Delivery]:
    deliveries = []
    for source in sources:
        cells = read_cells(study, [source], **labels)
        question_times(study, cells)
        deliveries.append(Delivery(source, "table.csv" if isinstance(source, pd.DataFrame) else str(source), cells))
    return deliveries


def refuse_repeats(deliveries: Sequence[Delivery], fingerprints: Mapping[str, str], known: Cells) -> None:
    """Refuse a file that was given before under any name, or that holds a sample of one that was.

    `fingerprints` names each earlier file by its fingerprint, and `known` holds their cells.
    """
    files = dict(fingerprints)
    samples = dict.fromkeys(map(_identity, known.snapshots), "an earlier round")
    for _, name, cells in deliveries:
        if (twin := files.get(cells.fingerprint())) is not None:
            raise InputError(f"{name}: holds the same cells as {twin}, which would count them twice")
        for snapshot in filter(_is_distinctive, cells.snapshots):
            if (twin := samples.get(_identity(snapshot))) is not None:
                raise InputError(
                    f"{name}: its {snapshot.counts.sum():,} cells at t = {snapshot.time:g} in condition "
                    f"{snapshot.condition!r} are also in {twin}. Give only the new cells"
                )
        files[cells.fingerprint()] = name
        samples |= dict.fromkeys(map(_identity, cells.snapshots), name)


def _identity(snapshot: Snapshot) -> tuple[Any, ...]:
    return *snapshot.labels[:3], snapshot.readings.tobytes(), snapshot.counts.tobytes()


def _is_distinctive(snapshot: Snapshot) -> bool:
    """Whether this histogram is unlikely to recur even under its own frequencies."""
    counts, total = snapshot.counts, snapshot.counts.sum()
    return bool(gammaln(total + 1) + np.sum(xlogy(counts, counts / total) - gammaln(counts + 1)) < np.log(COINCIDENCE))
