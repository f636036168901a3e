import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import birth_death, birth_death_mean, lognormal, poisson_information

from adaptive_oed import Campaign, InputError, design_table, load_study

STUDY = birth_death(time_unit="min", posterior={"effective_samples": 100, "starts": 4})


def cells(seed, times=(0.5, 8), each=150):
    times = np.repeat(times, each)
    return pd.DataFrame({"time": times, "rna": np.random.default_rng(seed).poisson(birth_death_mean(12, 0.4, times))})


@pytest.fixture(scope="module")
def _one_round(tmp_path_factory):
    home = tmp_path_factory.mktemp("round")
    cells(0).to_csv(home / "day 1.csv", index=False)
    campaign = Campaign.create(STUDY, home / "campaign", overrides=["solver.cache=false"])
    campaign.next()
    campaign.ingest(home / "day 1.csv")
    return home


@pytest.fixture
def campaign(_one_round, tmp_path):
    """A campaign with one round, moved away from where it was made."""
    return Campaign(shutil.copytree(_one_round / "campaign", tmp_path / "moved"))


def test_a_round_keeps_its_design_its_raw_file_and_its_posterior(campaign, _one_round):
    first, status = campaign.directory.round_path(1), json.loads(json.dumps(campaign.status()))
    assert (first / "ingested" / "1-day 1.csv").read_bytes() == (_one_round / "day 1.csv").read_bytes()
    assert pd.read_csv(first / "design.csv")["cells"].sum() == 200
    assert (status["rounds"], status["cells"], status["open_design"]) == (1, 300, None)
    assert status["estimates"]["k"]["low"] < 12 < status["estimates"]["k"]["high"]


def test_a_campaign_of_format_1_opens(tmp_path):
    stored = Campaign(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old"))
    assert stored.status()["cells"] == 20
    assert stored.next().attrs["round"] == 2
    stored.ingest(cells(1))
    assert stored.status()["cells"] == 320


def test_the_next_design_fills_what_earlier_cells_left_open(tmp_path):
    study = load_study(STUDY, overrides=["design.over_prior='local'", "design.times=[0.5, 8]"])
    campaign = Campaign.create(study, tmp_path / "c")
    posterior = campaign.ingest(cells(0, [0.5], 2000))
    design = campaign.next()
    assert design_table(design)["time"].tolist() == [8]
    early, late = poisson_information(
        lambda k, g: birth_death_mean(k, g, [0.5, 8]), np.median(posterior.theta(), axis=0)
    )
    covariance = np.linalg.inv(np.eye(2) / 0.3**2 + 2000 * early + 200 * late)
    np.testing.assert_allclose(design["predicted_sd"], np.sqrt(np.diag(covariance)), rtol=2e-3)


def test_the_same_cells_are_never_counted_twice(campaign, tmp_path):
    cells(0).sample(frac=1, random_state=0).to_csv(tmp_path / "resaved.csv", sep=";", index=False)
    with pytest.raises(InputError, match="same cells as day 1.csv of round 1"):
        campaign.ingest(tmp_path / "resaved.csv")
    with pytest.raises(InputError, match="150 cells at t = 0.5 .* also in an earlier round"):
        campaign.ingest(pd.concat([cells(0), cells(1, [2])]))
    with pytest.raises(InputError, match="same cells"):
        campaign.ingest(cells(1), cells(1))
    assert campaign.status()["cells"] == 300


def test_a_failure_at_any_write_leaves_the_step_undone_or_done(campaign, monkeypatch):
    replace = Path.replace
    for allowed in range(100):
        writes = iter(range(allowed))

        def failing(draft, path, writes=writes):
            if next(writes, None) is None:
                raise OSError("No space left on device")
            return replace(draft, path)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            with pytest.raises(OSError, match="No space"):
                campaign.ingest(cells(1))
        if (status := campaign.status())["rounds"] == 2:
            break
        assert status["cells"] == 300
    assert allowed >= 5
    assert status["cells"] == 600
    assert campaign.next().attrs["round"] == 3


def test_a_second_command_is_refused_but_status_works(campaign):
    with campaign.directory.locked():
        with pytest.raises(InputError, match="another command"):
            campaign.next()
        assert campaign.status()["rounds"] == 1


def test_designing_a_round_again_keeps_the_earlier_sheet(campaign):
    campaign.next()
    campaign.next()
    where = campaign.directory.round_path(2)
    assert not list(where.glob("superseded*"))
    Campaign(campaign.directory.path, overrides=["design.cells=50"]).next()
    assert [pd.read_csv(where / name)["cells"].sum() for name in ("superseded-1.csv", "design.csv")] == [200, 50]


def test_a_changed_prior_refits_and_a_changed_budget_does_not(campaign):
    path = campaign.directory.path
    assert not Campaign(path, overrides=["design.cells=9"]).status()["notes"]
    changed = Campaign(path, overrides=["parameters.g.sigma=0.001"])
    assert "study has changed" in changed.status()["notes"][0]
    changed.next()
    assert changed.status()["estimates"]["g"]["median"] == pytest.approx(0.5, rel=0.01)


def test_a_deleted_fit_is_made_again(campaign):
    estimates = campaign.status()["estimates"]
    shutil.rmtree(campaign.directory.fit_path(1))
    campaign.next()
    assert campaign.status()["estimates"] == estimates


def test_stored_times_are_not_read_in_another_unit(campaign):
    with pytest.raises(InputError, match="stored cells' times are in 'min'"):
        Campaign(campaign.directory.path, overrides=["time_unit='s'"]).next()


def test_other_directories_are_left_alone(campaign, tmp_path):
    with pytest.raises(InputError, match="already holds a campaign"):
        Campaign.create(STUDY, campaign.directory.path)
    (tmp_path / "study.toml").write_text("# mine")
    with pytest.raises(InputError, match="another study"):
        Campaign.create(STUDY, tmp_path)
    with pytest.raises(InputError, match="not a campaign"):
        Campaign(tmp_path).next()
    campaign.directory.ledger_path.write_text('{"format": 2}')
    with pytest.raises(InputError, match="has format 2"):
        campaign.status()


def test_a_simulated_campaign_finds_a_truth_that_it_was_not_told(tmp_path):
    name = "<script>alert(1)</script>"
    study = birth_death(name=name, parameters={"k": lognormal(10, value=17.25)}, posterior={"effective_samples": 200})
    campaign = Campaign.simulate(study, tmp_path / "c", rounds=2)
    status = campaign.status()
    assert (status["rounds"], status["cells"]) == (2, 400)
    assert status["estimates"]["k"]["median"] == pytest.approx(17.25, rel=0.1)
    assert "17.25" not in campaign.directory.study_path.read_text()
    page = campaign.report_path.read_text()
    assert name not in page
    assert "&lt;script&gt;" in page
