"""Writes results whole or not at all, with the record of how they were made."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from adaptive_oed import __version__
from adaptive_oed.errors import InputError
from adaptive_oed.study import Study

PathLike = str | os.PathLike[str]
_LIBRARIES = ("numpy", "scipy", "numba", "sympy", "xarray", "emcee")


def provenance(study: Study) -> dict[str, Any]:
    """The attributes that every saved dataset carries."""
    versions = {"adaptive-oed": __version__} | {name: version(name) for name in _LIBRARIES}
    return {
        "title": study.name,
        "study": study.model_dump_json(exclude_none=True),
        "seed": study.design.seed,
        "versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
    }


def check_writable(path: PathLike, *, directory: bool) -> None:
    """Refuse, before any long work, an output that could not be written."""
    path = Path(path).absolute()
    existing = next(place for place in (path, *path.parents) if place.exists())
    if existing.is_dir() != (directory or existing != path):
        raise InputError(
            f"{path}: cannot write here, since {existing} is {'a' if existing.is_dir() else 'no'} directory"
        )
    if not os.access(existing, os.W_OK):
        raise InputError(f"{path}: no permission to write to {existing}")


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once complete and, if `durable`, on disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        if durable:
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save_netcdf(data: xr.Dataset | xr.DataTree, path: PathLike) -> None:
    with replacing(path) as draft:
        data.to_netcdf(draft, engine="h5netcdf")


def save_text(text: str, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
