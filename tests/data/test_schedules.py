import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptive_oed.data import read_schedule, write_table
from adaptive_oed.errors import InputError

NAMES = st.text("=+-@',;\" aA1.é", min_size=1, max_size=5).filter(lambda name: name == name.strip())


@given(st.lists(NAMES, min_size=1, max_size=4, unique=True), st.floats(0, 1e9))
def test_names_and_times_survive_a_file(make_study, tmp_path_factory, names, time):
    study = make_study(conditions={name: {} for name in names}, design={}, data={"time_unit": "h"})
    design = pd.DataFrame({"condition": names, "assay": "fish", "time": time, "cells": 5})
    path = tmp_path_factory.getbasetemp() / "design.csv"
    write_table(design, path)
    assert read_schedule(study, path).to_dict("list") == design.to_dict("list")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(pd.DataFrame({"=h": ["=1+1", "-Gal", "@x", "-1", "a"], "x": -2.5}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'=h,x", "'=1+1,-2.5", "'-Gal,-2.5", "'@x,-2.5", "-1,-2.5", "a,-2.5"]


def test_a_single_condition_and_assay_need_no_column(make_study, save):
    schedule = read_schedule(make_study(conditions={"wt": {}}), save("Plan\nTime (min);Cells\n10;50\n0,5;7\n"))
    assert schedule.to_numpy().tolist() == [["wt", "fish", 600, 50], ["wt", "fish", 30, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,cells\n60,5\n", "no column 'condition'"),
        ("condition,time,cell\n0.2,60,5\n", "no column 'cells'. Did you mean 'cell'"),
        ("condition,time,cells\n0.2,60,2.5\n", "row 2, column 'cells'"),
        ("condition,time,cells\n0.2,60,0\n", "has no cells"),
    ],
)
def test_bad_schedules(study, save, text, message):
    with pytest.raises(InputError, match=message):
        read_schedule(study, save(text))
