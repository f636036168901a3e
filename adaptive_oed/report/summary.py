"""An answer with its tables and caveats, as text for a terminal or as one HTML page."""

import math
import textwrap
from dataclasses import dataclass, field
from importlib.resources import files
from typing import SupportsFloat

import pandas as pd


@dataclass(frozen=True)
class Summary:
    """`details` are tables that only the page shows."""

    answer: str
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)

    def text(self) -> str:
        tables = [table.map(show).to_string(index=False) for table in self.tables.values()]
        return "\n\n".join([_wrap(self.answer), *tables, *(_wrap(f"Note: {note}") for note in self.notes)])

    def html(self, title: str) -> str:
        import jinja2

        template = jinja2.Template(files(__package__).joinpath("page.html").read_text("utf-8"), autoescape=True)
        tables = {caption: table.map(show) for caption, table in (self.tables | self.details).items()}
        return template.render(title=title, answer=self.answer, notes=self.notes, tables=tables)


def percent_bound(bound: SupportsFloat) -> float:
    """A lower bound in percent, rounded down. It never claims 100, which rounding alone could give."""
    return min(math.floor(1000 * float(bound)), 999) / 10


def show(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isinf(value):
        return "unbounded"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False)
