"""Campaigns: design, measure, update, and design again, with everything kept in one directory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import xarray as xr

from adaptive_oed.campaign import steps
from adaptive_oed.campaign.directory import Directory, Ledger
from adaptive_oed.campaign.status import read_status
from adaptive_oed.data import TableSource, read_cells
from adaptive_oed.data.deliveries import Delivery, read_deliveries, refuse_repeats
from adaptive_oed.design import design_table
from adaptive_oed.errors import InputError
from adaptive_oed.laboratory import draw_cells
from adaptive_oed.outputs import save_campaign_report
from adaptive_oed.posterior import Posterior
from adaptive_oed.progress import announce
from adaptive_oed.running import run
from adaptive_oed.storage import PathLike
from adaptive_oed.study import Study, StudySource, load_study
from hpc.ranks import Pool


class Campaign:
    """The campaign in the directory `path`. `overrides` change its study for this object's calls only.

    Every method is collective over `comm`, by default the whole MPI job, and returns the same on each rank.
    """

    def __init__(self, path: PathLike, *, overrides: Iterable[str] = (), comm: Any = None) -> None:
        self.directory, self.overrides, self.comm = Directory(path), list(overrides), comm

    @classmethod
    def create(cls, study: StudySource, path: PathLike, *, overrides: Iterable[str] = (), comm: Any = None) -> Self:
        """Start a campaign. `overrides` become part of its study."""
        campaign, overrides = cls(path, comm=comm), list(overrides)
        original = None if overrides or isinstance(study, Study) else Path(study)
        run(comm, lambda _: steps.create(campaign.directory, load_study(study, overrides=overrides), original))
        return campaign

    @classmethod
    def simulate(
        cls, study: StudySource, path: PathLike, *, rounds: int = 3, overrides: Iterable[str] = (), comm: Any = None
    ) -> Self:
        """Run `rounds` against a simulated laboratory whose truth is the study's nominal values.

        The campaign's own study lacks those values, so neither designs nor fits can see them.
        """
        campaign = cls(path, comm=comm)

        def work(pool: Pool) -> None:
            if rounds < 1:
                raise InputError(f"rounds should be at least 1, got {rounds}")
            truth = load_study(study, overrides=overrides)
            blind = truth.without_nominal_values()
            steps.create(campaign.directory, blind, None)
            with campaign.directory.locked() as ledger:
                for number in range(1, rounds + 1):
                    schedule = design_table(steps.design_round(campaign.directory, ledger, blind, pool))
                    frame = draw_cells(truth, schedule, pool, seed=number)
                    delivery = Delivery(frame, "simulated.csv", read_cells(blind, [frame]))
                    known = campaign.directory.read_cells(blind, ledger)
                    steps.ingest(campaign.directory, ledger, blind, known, [delivery], pool)
                    campaign._report(ledger, blind, {name: prior.nominal for name, prior in truth.unknowns.items()})
                    announce(f"Round {number} of {rounds}: designed, measured and fitted {len(frame):,} cells")

        run(comm, work)
        return campaign

    @property
    def report_path(self) -> Path:
        return self.directory.path / "report.html"

    def next(self) -> xr.Dataset:
        """Design the next round. Until its data are ingested, a further call designs that same round again."""

        def work(pool: Pool) -> xr.Dataset:
            with self.directory.locked() as ledger:
                study = self.directory.read_study(self.overrides)
                design = steps.design_round(self.directory, ledger, study, pool)
                self._report(ledger, study)
                return design

        return run(self.comm, work)

    def ingest(
        self, *sources: TableSource, time: float | None = None, condition: str | None = None, assay: str | None = None
    ) -> Posterior:
        """Store the cells of files or frames, and fit all cells so far. The keywords supply missing columns."""

        def work(pool: Pool) -> Posterior:
            with self.directory.locked() as ledger:
                study = self.directory.read_study(self.overrides)
                deliveries = read_deliveries(study, sources, time=time, condition=condition, assay=assay)
                known = self.directory.read_cells(study, ledger)
                refuse_repeats(deliveries, ledger.fingerprints, known)
                posterior = steps.ingest(self.directory, ledger, study, known, deliveries, pool)
                self._report(ledger, study)
                return posterior

        return run(self.comm, work)

    def status(self) -> dict[str, Any]:
        """Rounds, cells and estimates. It takes no lock, so it works while another command runs."""
        directory = self.directory
        return run(
            self.comm, lambda _: read_status(directory, directory.read_ledger(), directory.read_study(self.overrides))
        )

    def _report(self, ledger: Ledger, study: Study, truth: dict[str, float] | None = None) -> None:
        save_campaign_report(read_status(self.directory, ledger, study), study, self.report_path, truth)
