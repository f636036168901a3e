import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest
from studies import run_python

ROOT = Path(__file__).parents[1]


# From the bottom up, as in docs/architecture.md. A module or subpackage may import only from earlier layers.
LAYERS = {
    "adaptive_oed": [
        "__version__ errors progress wording",
        "running tabular",
        "examples study",
        "data design gillespie model storage",
        "observation",
        "distributions information likelihood",
        "kernels laboratory posterior",
        "planning plots",
        "check judging report trials",
        "calibration outputs",
        "api campaign",
        "__init__",
        "cli",
        "__main__",
    ],
    "hpc": [
        "__init__ accuracy caches errors group memory",
        "jit launch",
        "ranks simd tape",
        "network",
        "space stops",
        "forecast placing rates snapshot",
        "engine norms",
        "embedded methods petsc",
        "workspace",
        "marching pacing",
        "stationary",
        "driver",
        "solver",
    ],
}


def imports_of(path):
    """The dotted names that a file imports, also inside functions and for type checking."""
    home = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), home)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imported_packages(package):
    return {name.split(".")[0] for path in (ROOT / package).rglob("*.py") for name in imports_of(path)}


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_to_earlier_layers(package):
    layers = {name: number for number, names in enumerate(LAYERS[package]) for name in names.split()}
    owners = {path: Path(path.relative_to(ROOT).parts[1]).stem for path in (ROOT / package).rglob("*.py")}
    assert set(owners.values()) == layers.keys() - {"__version__"}, "each module needs a layer"
    upward = []
    for path, owner in owners.items():
        for name in imports_of(path):
            top, target, *_ = *name.split("."), "__init__"
            # Any other name of the package itself is one that its `__init__` hands on.
            if top == package and target != owner and layers.get(target, layers["__init__"]) >= layers[owner]:
                upward.append(f"{path.relative_to(ROOT)} imports {name}")
    assert upward == []


def test_only_hpc_touches_mpi_and_petsc_and_it_knows_no_science():
    parallel = {"mpi4py", "petsc4py", "slepc4py"}
    assert parallel <= imported_packages("hpc")
    assert not parallel & imported_packages("adaptive_oed")
    assert "adaptive_oed" not in imported_packages("hpc")


def test_the_public_names_load_without_starting_mpi():
    script = "import sys; from adaptive_oed import *; print({'mpi4py.MPI', 'petsc4py'} & set(sys.modules))"
    assert run_python("-c", script).stdout == "set()\n"


def test_plots_load_on_first_use():
    script = "import sys, adaptive_oed as oed; print('numpy' in sys.modules, oed.plots.information.__name__)"
    assert run_python("-c", script).stdout == "False information\n"
