"""State spaces that grow and shrink during a solve."""

from hpc.space.lattice import Lattice
from hpc.space.states import OUTSIDE, SILENT, StateSpace

__all__ = ["OUTSIDE", "SILENT", "Lattice", "StateSpace"]
