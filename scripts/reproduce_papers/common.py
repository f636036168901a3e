"""What the reproductions share: the studies, the authors' files, figures and tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from adaptive_oed.report.summary import show
from adaptive_oed.study import Study, load_study
from hpc.ranks import Pool

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
GENES = ("STL1", "CTT1")
# CTT1's response to the smooth input; its other rates are in hog1_biosensor.toml.
CTT1_INPUT = {"k21a": 0.23, "k21b": 3.5}


class MissingFile(Exception):
    """A figure needs a file of the authors' that was not given."""


@dataclass(frozen=True)
class Bench:
    pool: Pool
    output: Path
    data: Path | None

    def has(self, name: str) -> bool:
        return self.data is not None and (self.data / name).is_file()

    def read(self, name: str) -> pd.DataFrame:
        if self.data is None or not self.has(name):
            raise MissingFile(f"it needs {name}. Give the folder with --data or ADAPTIVE_OED_SHARED")
        return pd.read_csv(self.data / name, dtype={"NaCl": str})

    def yeast_cells(self, salt: str) -> pd.DataFrame:
        """The measured cells of Munsky, Li, Fox, Shepherd and Neuert (2018), with `time` in seconds."""
        cells = self.read("data/yeast_osmotic_shock.csv")
        return cells[cells["NaCl"] == salt].assign(time=lambda own: 60.0 * own["time_min"])


def example(name: str, *overrides: str) -> Study:
    return load_study(CONFIGS / f"{name}.toml", overrides=overrides)


def salts() -> dict[str, float]:
    """The signal's decay rate r2 at each concentration of salt."""
    return {salt: changes["r2"] for salt, changes in example("hog1_stl1").conditions.items()}


def gene_study(gene: str, salt: str) -> Study:
    """The five-unknown study of Fig. 3, for either gene and concentration."""
    study, changes = example("hog1_figure3"), {"r2": salts()[salt]}
    if gene == "CTT1":
        changes |= example("hog1_biosensor").conditions[gene] | CTT1_INPUT
        del changes["k21"]
    keys = {name: f"{name}.median" if name in study.unknowns else name for name in changes}
    return load_study(study, overrides=[f"parameters.{keys[name]}={value}" for name, value in changes.items()])


def schedule(study: Study, times: Any, cells: Any) -> pd.DataFrame:
    """A design table for the study's first condition and assay."""
    labels = {"condition": next(iter(study.conditions)), "assay": next(iter(study.assays))}
    return pd.DataFrame(labels | {"time": times, "cells": cells})


def whole_cells(proportions: np.ndarray, total: int) -> np.ndarray:
    exact = total * proportions.ravel() / proportions.sum()
    cells = np.floor(exact + 1e-9).astype(int)
    cells[np.argsort(cells - exact, kind="stable")[: total - cells.sum()]] += 1
    return cells.reshape(proportions.shape)


def random_cells(random: np.random.Generator, times: int, total: int) -> np.ndarray:
    """The first paper's random design: a random subset of the times, which share the cells by chance."""
    chosen = random.permutation(times) < random.integers(1, times + 1)
    return random.multinomial(total, chosen / chosen.sum())


def listed(times: np.ndarray, cells: np.ndarray) -> str:
    return ", ".join(f"{n} at {time / 60:g}" for time, n in zip(times, cells, strict=True) if n) + " min"


def panels(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(4.2 * columns, 3.2 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns)


def tell(rows: list[tuple], *columns: str) -> None:
    table = pd.DataFrame(rows, columns=columns or ("", "ours", "published"), dtype=object)
    print(table.map(show).to_string(index=False), flush=True)
