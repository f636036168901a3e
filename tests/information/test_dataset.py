import numpy as np
import pytest
import xarray as xr
from studies import birth_death, lognormal, make_study

from adaptive_oed import InputError, Study, fisher_information, load_study
from adaptive_oed.information.fisher import FisherSweep


def test_the_saved_file_is_labelled_and_says_how_it_was_made(tmp_path):
    study = birth_death(design={"seed": 2**62})
    found = fisher_information(study, output=tmp_path / "new" / "F.nc")
    saved = xr.load_dataset(tmp_path / "new" / "F.nc")
    xr.testing.assert_identical(saved, found)
    assert saved["fim"].dims == ("sample", "condition", "assay", "time", "parameter", "parameter2")
    assert saved["theta"].shape == (8, 2)
    assert Study.model_validate_json(saved.attrs["study"]) == study
    assert saved.attrs["seed"] == 2**62
    assert "numba" in saved.attrs["versions"]
    assert saved.attrs["states"] == saved.attrs["states_per_rank"] == saved["state_count"].max()
    assert 0 <= saved["lost_probability"].min() <= saved["lost_probability"].max() < 1e-3


def test_fixing_a_parameter_leaves_the_others_submatrix():
    whole = fisher_information(birth_death(), nominal=True)["fim"]
    part = fisher_information(birth_death(parameters={"k": 10.0}), nominal=True)["fim"]
    np.testing.assert_allclose(part, whole.sel(parameter=["g"], parameter2=["g"]), rtol=2e-3)


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        ("design.criterion='A'", 8),
        ("design.cells=7", 8),
        ("assays.count.cost_per_cell=3", 8),
        ("solver.cache=false", 0),
        ("solver.tolerance=1e-4", 0),
        ("design.seed=5", 0),
        ("design.times=[1, 2]", 0),
        ("species.rna=1", 0),
        ("parameters.g.sigma=0.4", 0),
        ("assays.count.noise={efficiency=0.5}", 0),
    ],
)
def test_results_are_reused_only_if_nothing_behind_them_changed(change, reused):
    first = fisher_information(birth_death())
    second = fisher_information(load_study(birth_death(), overrides=[change]))
    assert (first.attrs["reused_solves"], second.attrs["reused_solves"]) == (0, reused)
    assert not reused or first["fim"].equals(second["fim"])


def test_a_killed_sweep_resumes_with_the_same_result(monkeypatch, tmp_path):
    study, solve, calls = birth_death(design={"samples": 40}), FisherSweep.solve, iter(range(3))
    with monkeypatch.context() as patch:
        patch.setattr(FisherSweep, "solve", lambda *arguments: (next(calls), solve(*arguments))[1])
        with pytest.raises(StopIteration):
            fisher_information(study)
    min((tmp_path / "cache").glob("*/*.npz")).write_bytes(b"cut short")
    resumed = fisher_information(study)
    assert resumed.attrs["reused_solves"] == 16
    assert resumed["fim"].equals(fisher_information(load_study(study, overrides=["solver.cache=false"]))["fim"])


def test_cheap_samples_do_not_share_the_space_of_costly_ones(configs):
    states = fisher_information(
        load_study(configs / "dose_response.toml", overrides=["conditions={ one = {} }", "parameters.kr.median=30"])
    )["state_count"]
    assert states.median() < states.max() / 5


@pytest.mark.parametrize(
    ("reactions", "message"),
    [
        ({"-> A": "k - 3"}, r"reaction 1 \(-> A\) is -2 at t = \S+ where A = \d"),
        ({"-> A": {"propensity": "k * (4.5 - A)"}}, "is -0.5 .* where A = 5"),
        ({"-> A": "k * (2 - t)"}, "reaction 1 .* is -.* at t = [2-9]"),
        ({"-> A": {"propensity": "k / abs(A - 3)"}}, "is inf .* where A = 3"),
        ({"-> A": "sqrt(k - 2)"}, "is nan"),
        ({"-> A": "step(A - k)"}, "'k' is inside a step"),
        ({"A -> 2 A": "20 * k"}, "A heads for .* molecules"),
        ({"-> A": "k", "2 A -> 3 A": "1"}, "A heads for .* molecules"),
    ],
)
def test_laws_that_are_no_rates_and_models_that_explode_are_refused(engine, reactions, message):
    with pytest.raises(InputError, match=message):
        fisher_information(make_study(reactions, {"A": 1}, {"k": lognormal(1)}, [10], engine=engine), nominal=True)


def test_a_sample_past_the_state_limit_is_named():
    study = birth_death(parameters={"k": lognormal(30, 2)}, solver={"max_states": 400}, design={"samples": 32})
    with pytest.raises(InputError, match=r"at sample \d+ \(k = .* passes 400 states.*max_states, as rna"):
        fisher_information(study)


def test_a_study_without_unknowns_is_refused():
    with pytest.raises(InputError, match="none has a prior"):
        fisher_information(birth_death(parameters={"k": 1.0, "g": 1.0}))
