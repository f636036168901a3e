import ast
from pathlib import Path

from studies import run_python

ROOT = Path(__file__).parents[1]


def imported_packages(package):
    nodes = [node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.split(".")[0] for name in names}


def test_only_hpc_touches_mpi_and_petsc_and_it_knows_no_science():
    parallel = {"mpi4py", "petsc4py", "slepc4py"}
    assert parallel <= imported_packages("hpc")
    assert not parallel & imported_packages("adaptive_oed")
    assert "adaptive_oed" not in imported_packages("hpc")


def test_the_public_names_load_without_starting_mpi():
    script = "import sys; from adaptive_oed import *; print({'mpi4py.MPI', 'petsc4py'} & set(sys.modules))"
    assert run_python("-c", script).stdout == "set()\n"
