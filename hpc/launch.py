"""What the launcher says of this process. Imports no MPI until `world` needs it."""

import importlib.util
import os
import sys
from typing import Any

from hpc.errors import LaunchError

# Open MPI; MPICH, Intel MPI and srun's PMI-2; PMIx, which gives no size.
_VARIABLES = [("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE"), ("PMIX_RANK", "")]


def launched() -> tuple[int, int | None]:
    """This process's rank and the job's size, by the launcher's word: (0, 1) without a launcher."""
    for rank, size in _VARIABLES:
        if rank in os.environ:
            return int(os.environ[rank]), int(os.environ[size]) if size in os.environ else None
    return 0, 1


def has_mpi() -> bool:
    return importlib.util.find_spec("mpi4py") is not None


def has_petsc() -> bool:
    return all(map(importlib.util.find_spec, ("petsc4py", "slepc4py")))


def world() -> Any:
    """The world communicator, or None when this process runs alone."""
    size = launched()[1]
    if (size == 1 and "mpi4py.MPI" not in sys.modules) or not has_mpi():
        return None
    from mpi4py import MPI

    if size and size > MPI.COMM_WORLD.size:
        raise LaunchError(
            f"the launcher started {size} processes, but MPI sees {MPI.COMM_WORLD.size}, so they would overwrite "
            f"one another's results. Use the mpiexec of {MPI.get_vendor()[0]}, which mpi4py is built for"
        )
    return MPI.COMM_WORLD
