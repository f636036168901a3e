import numpy as np
import pandas as pd
import pytest

from adaptive_oed.data import question_times, read_cells
from adaptive_oed.errors import InputError
from adaptive_oed.study import load_study

pytestmark = pytest.mark.external


@pytest.fixture
def yeast(configs):
    return lambda *overrides: load_study(configs / "hog1_stl1.toml", overrides=overrides)


@pytest.mark.parametrize(
    ("name", "condition", "time", "seconds", "total"),
    [("STL1Data.csv", "SALT", "TIMES", 1, 60_424), ("yeast_osmotic_shock.csv", "NaCl", "time_min", 60, 65_643)],
)
def test_summaries_match_pandas(shared, yeast, name, condition, time, seconds, total):
    study, path = yeast(f"data.columns.condition={condition}"), shared / "data" / name
    cells = read_cells(study, [path])
    question_times(study, cells)
    expected = pd.read_csv(path).groupby([condition, time])["STL1"].agg(["size", "mean"]).reset_index()
    expected[time] *= seconds
    assert cells.total == total
    np.testing.assert_allclose(cells.summary().drop(columns="assay").astype(float), expected, rtol=1e-12)


def test_a_column_per_time_reads_as_its_twin(shared, yeast):
    stem = shared / "data" / "Result_Exp1_rep1_RNA_CY5_total"
    wide = read_cells(yeast(), [f"{stem}.csv"], condition="0.2")
    unitless, stated = yeast("data.columns.rna=mRNA"), yeast("data.columns.rna=mRNA", "data.time_unit=min")
    twin = read_cells(stated, [f"{stem}_FORMATTED.csv"], condition="0.2")
    assert (wide.fingerprint(), wide.skipped) == (twin.fingerprint(), twin.skipped)
    with pytest.raises(InputError, match="60 times too small"):
        question_times(unitless, read_cells(unitless, [f"{stem}_FORMATTED.csv"], condition="0.2"))


def test_calibration_counts(shared, yeast):
    path = shared / "data" / "pdoCalibrationData.csv"
    summary = read_cells(yeast("data.columns.rna=nTotal"), [path], time=0, condition="0.2").summary()
    assert summary["mean rna"].item() == pytest.approx(pd.read_csv(path)["nTotal"].mean())
