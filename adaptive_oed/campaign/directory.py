"""The campaign directory. `docs/campaigns.md` describes its format.

A round counts once `campaign.json` lists it, and that file is replaced in one step after all else is on
disk. So a command killed at any point leaves the campaign as it was before, or as it is after.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from pydantic import BaseModel, ValidationError

from adaptive_oed.data import Cells
from adaptive_oed.data.cells import combine
from adaptive_oed.errors import InputError
from adaptive_oed.storage import PathLike, save_text
from adaptive_oed.study import Study, load_study

FORMAT = 1


class Source(BaseModel):
    """One file or frame as it was ingested: `stored` is its copy, relative to the round's directory."""

    name: str
    stored: str
    cells: int
    fingerprint: str


class Round(BaseModel):
    ingested_at: str
    time_unit: str | None
    sources: list[Source]


class Ledger(BaseModel):
    format: int = FORMAT
    rounds: list[Round] = []

    @property
    def fingerprints(self) -> dict[str, str]:
        """The name of each ingested file, by the fingerprint of its cells."""
        rounds = enumerate(self.rounds, 1)
        return {file.fingerprint: f"{file.name} of round {i}" for i, entry in rounds for file in entry.sources}


class Directory:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.ledger_path, self.study_path = self.path / "campaign.json", self.path / "study.toml"

    def round_path(self, number: int) -> Path:
        return self.path / f"round-{number:03}"

    def cells_path(self, number: int) -> Path:
        return self.round_path(number) / "ingested" / "cells.csv"

    def fit_path(self, number: int) -> Path:
        return self.round_path(number) / "fit"

    def read_ledger(self) -> Ledger:
        if not self.ledger_path.is_file():
            raise InputError(
                f"{self.path}: not a campaign, since it has no campaign.json. Start one with 'campaign init'"
            )
        try:
            text = self.ledger_path.read_bytes()
            if (found := _Version.model_validate_json(text).format) != FORMAT:
                raise InputError(
                    f"{self.ledger_path}: has format {found}, and this version reads {FORMAT}. Upgrade adaptive-oed"
                )
            return Ledger.model_validate_json(text)
        except ValidationError as error:
            raise InputError(
                f"{self.ledger_path}: damaged ({error.errors()[0]['msg']}). Restore it from a copy"
            ) from None

    def commit(self, ledger: Ledger) -> None:
        save_text(ledger.model_dump_json(indent=2) + "\n", self.ledger_path)

    def read_study(self, overrides: Iterable[str]) -> Study:
        return load_study(self.study_path, overrides=overrides)

    def read_cells(self, study: Study, ledger: Ledger) -> Cells:
        for entry in ledger.rounds:
            if entry.time_unit not in (None, study.time_unit):
                raise InputError(
                    f"{self.study_path}: time_unit is {study.time_unit!r}, but the stored cells' times are in "
                    f"{entry.time_unit!r}. Change it back, or ingest the files into a new campaign"
                )
        return combine([Cells.from_frame(study, self.cells_path(i + 1)) for i in range(len(ledger.rounds))])

    @contextmanager
    def locked(self) -> Iterator[Ledger]:
        """Yield the ledger while no other command may change the campaign. The lock dies with its process."""
        self.read_ledger()
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path}: another command is changing this campaign. Wait for it to end") from None
        with lock:
            yield self.read_ledger()


class _Version(BaseModel):
    format: int
