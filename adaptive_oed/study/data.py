"""The `[data]` table: how the user's files are laid out, and how far their cells are trusted."""

from typing import Annotated

from pydantic import Field

from adaptive_oed.study.table import Positive, Table


class DataSettings(Table):
    columns: dict[str, str] = Field(default_factory=dict)
    time_unit: str | None = None
    sheet: str | None = None
    outlier_fraction: Annotated[Positive, Field(ge=1e-9, lt=1)] = 1e-4
