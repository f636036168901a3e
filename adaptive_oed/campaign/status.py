"""Where a campaign stands."""

from typing import Any

from adaptive_oed.campaign.directory import Directory, Ledger
from adaptive_oed.campaign.steps import is_stale, last_posterior
from adaptive_oed.study import Study


def read_status(directory: Directory, ledger: Ledger, study: Study) -> dict[str, Any]:
    """A record that JSON can hold; `docs/campaigns.md` lists its keys."""
    history = [
        {
            "round": number,
            "ingested_at": entry.ingested_at,
            "cells": sum(source.cells for source in entry.sources),
            "files": [source.name for source in entry.sources],
        }
        for number, entry in enumerate(ledger.rounds, 1)
    ]
    sheet = directory.round_path(len(history) + 1) / "design.csv"
    status: dict[str, Any] = {
        "name": study.name,
        "rounds": len(history),
        "cells": sum(source.cells for entry in ledger.rounds for source in entry.sources),
        "history": history,
        "open_design": str(sheet) if sheet.exists() else None,
        "estimates": {},
        "unexplained_cells": 0,
        "converged": None,
        "notes": [],
    }
    if posterior := last_posterior(directory, ledger):
        stale = ["The study has changed since this fit; the next command refits."] * is_stale(posterior, study)
        status |= {
            "estimates": posterior.estimates().set_index("parameter").to_dict("index"),
            "unexplained_cells": int(posterior.cells()["unexplained"].sum()),
            "converged": posterior.converged,
            "notes": stale + posterior.notes,
        }
    return status
