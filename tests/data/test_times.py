import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptive_oed.data import question_times, read_cells
from adaptive_oed.data.times import read_time
from adaptive_oed.errors import InputError

SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}


def read(study, times, header="time"):
    return read_cells(study, [pd.DataFrame({header: times, "rna": 1})], condition="0.2")


@given(st.floats(1e-3, 1e5), st.sampled_from(list(SECONDS)), st.sampled_from(list(SECONDS)))
def test_converted_times_land_on_the_design_time(make_study, time, own, other):
    study = make_study(time_unit=own, design={"times": [time / 2, time, time * 2]})
    converted = time * SECONDS[own] / SECONDS[other]
    assert {read_time(study, other, text) for text in (repr(converted), f"{converted:g}")} == {time}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0.333h", 1200), ("0.3h", 1080), ("0.33h", 1188), ("59.9999999", 60), ("60.1", 60.1), ("1.1 h", 3960)],
)
def test_only_rounding_is_undone(study, text, seconds):
    assert read_time(study, None, text) == seconds


def test_units_that_cannot_be_converted(make_study):
    with pytest.raises(InputError, match="Set time_unit"):
        read(make_study(time_unit=None), ["10min"])
    with pytest.raises(InputError, match=r"data.time_unit 'minuts'. Did you mean 'minutes'"):
        read(make_study(data={"time_unit": "minuts"}), [10])
    generations = make_study(time_unit="generations", data={"time_unit": "generations"})
    assert read(generations, [3]).snapshots[0].time == 3


@pytest.mark.parametrize(
    ("changes", "times", "message"),
    [
        ({}, [0, 1, 2, 10, 55], '60 times too small.*data.time_unit to "min"'),
        ({}, [3, 7], "60 times too small"),
        ({}, [55], "60 times too small"),
        ({}, [0.1, 1 / 6, 1 / 3], '3600 times too small.*data.time_unit to "h"'),
        ({"design": {"window": [0, 3600]}}, [5, 10, 30], "60 times too small"),
        ({"time_unit": "h", "design": {"times": [1, 2, 4]}}, [60, 240], '60 times too large.*"min"'),
        ({"time_unit": None}, [1, 2], "Set time_unit to the study's unit"),
    ],
)
def test_times_in_another_unit_are_questioned(make_study, changes, times, message):
    study = make_study(**changes)
    with pytest.raises(InputError, match=message):
        question_times(study, read(study, times))


@pytest.mark.parametrize("times", [[0], [60], [0, 10, 60, 120, 600], [90, 500], [3600, 4000]])
def test_plausible_times_pass(study, times):
    question_times(study, read(study, times))


def test_a_stated_unit_settles_the_question(study, make_study):
    question_times(study, read(study, [1, 2], "time (s)"))
    question_times(study, read(study, ["1s", "2s"]))
    stated = make_study(data={"time_unit": "s"})
    question_times(stated, read(stated, [1, 2]))


def test_one_file_cannot_hide_among_others(study):
    with pytest.raises(InputError, match="times from 2 to 2"):
        question_times(study, read(study, [60, 120, 360, 600]) + read(study, [2]))
