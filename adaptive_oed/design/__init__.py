"""Optimal designs: from Fisher matrices to whole cells. See `docs/design.md`."""

from adaptive_oed.design.choose import choose_design, design_table
from adaptive_oed.design.score import score_design

__all__ = ["choose_design", "design_table", "score_design"]
