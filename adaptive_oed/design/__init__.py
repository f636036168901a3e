"""Optimal designs: from Fisher matrices to whole cells. See `docs/design.md`."""

from adaptive_oed.design.choose import choose_design, design_table

__all__ = ["choose_design", "design_table"]
