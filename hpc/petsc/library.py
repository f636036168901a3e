"""Starts PETSc and SLEPc, on import."""

from hpc.errors import LaunchError

try:
    import petsc4py
    import slepc4py
    from mpi4py import MPI
except ImportError as error:
    raise LaunchError(
        f"the PETSc engine needs {error.name}, which is not installed. Use the environment of "
        "environment.yml, or the embedded engine"
    ) from None

# Ranks reach this line at different times, or never, so each starts its own PETSc.
petsc4py.init([], comm=MPI.COMM_SELF)
slepc4py.init([])

from petsc4py import PETSc  # noqa: E402
from slepc4py import SLEPc  # noqa: E402

__all__ = ["MPI", "PREFIX", "PETSc", "SLEPc"]

# PETSc's options are global; ours are read from PETSC_OPTIONS as -oed_ksp_type and so on.
PREFIX = "oed_"
