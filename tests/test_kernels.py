from pathlib import Path

from studies import birth_death, run_python

from adaptive_oed import kernels, solve

SCRIPT = """
import gc
import numpy as np
import adaptive_oed as oed
from adaptive_oed.kernels import compile_kernels
from adaptive_oed.model import Model
from hpc.accuracy import Accuracy
from hpc.group import Group
from hpc.space.lattice import unpack as kernel
from random_studies import random_study

def compiled():
    return {(own.__name__, kinds) for own in gc.get_objects() if type(own) is type(kernel) for kinds in own.signatures}


compile_kernels()
before = compiled()
for seed in range(12):
    oed.fisher_information(random_study(seed), nominal=True)
    if seed < 4:
        oed.solve(random_study(seed, plain=True))
for seed in range(8):
    plain = Model(random_study(seed), sensitivities=False)
    sets = plain.solver.alike_lanes
    parameters = plain.parameters(plain.nominal * np.linspace(0.9, 1.1, sets)[:, None], [0] * sets)
    list(plain.solver.solve(parameters, np.array([1.0, 7.0]), Accuracy(1e-3, 1e-3), Group()))
print(len(before) > 20, compiled() - before)
"""


def test_no_model_needs_a_kernel_of_its_own():
    done = run_python("-c", SCRIPT, cwd=Path(__file__).parents[1] / "scripts")
    assert done.stdout == "True set()\n", done.stderr


def test_the_first_solve_on_a_cold_cache_compiles_the_rest_once(monkeypatch):
    calls = []
    monkeypatch.setattr(kernels, "compile_kernels", lambda: calls.append(None))
    kernels.unpack.stats.cache_misses["any signature"] += 1
    for _ in range(2):
        solve(birth_death())
    assert len(calls) == 1
