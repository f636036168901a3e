from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_oed.data import Cells, read_cells, write_table

COLUMNS = ["condition", "assay", "time", "replicate", "protein", "rna"]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["0.2", "0.4"]),
        st.sampled_from(["fish", "both"]),
        st.sampled_from([0.0, 60.0, 0.1 + 0.2, 1000 / 7]),
        st.sampled_from(["", "1", "01", "NA", "=A1", "a,b"]),
        st.integers(0, 2),
        st.integers(0, 2) | st.just(10**9),
    ),
    min_size=2,
    max_size=25,
)


def read(study, rows):
    return read_cells(study, [pd.DataFrame(rows, columns=COLUMNS)])


@given(ROWS)
def test_histograms_count_the_rows(two_assays, rows):
    expected = Counter(row if row[1] == "both" else (*row[:4], row[5]) for row in rows)
    found = [
        ((*part.labels, *reading), count)
        for part in read(two_assays, rows).snapshots
        for reading, count in zip(part.readings.tolist(), part.counts, strict=True)
    ]
    assert found == sorted(expected.items())


@settings(max_examples=20)
@given(ROWS, st.data())
def test_order_and_splitting_do_not_matter(two_assays, rows, data):
    shuffled, cut = data.draw(st.permutations(rows)), data.draw(st.integers(1, len(rows) - 1))
    whole, first = read(two_assays, rows), read(two_assays, shuffled[:cut])
    pooled = first + read(two_assays, shuffled[cut:])
    assert pooled == whole != first
    assert pooled.fingerprint() == whole.fingerprint() != first.fingerprint()


@settings(max_examples=20)
@given(ROWS)
def test_frames_and_their_files_lose_nothing(two_assays, make_study, tmp_path_factory, rows):
    cells, path = read(two_assays, rows), tmp_path_factory.getbasetemp() / "stored.csv"
    write_table(cells.to_frame(), path)
    mapped = make_study(
        assays=two_assays.assays, data={"time_unit": "h", "columns": {"rna": "protein", "protein": "rna"}}
    )
    assert Cells.from_frame(mapped, cells.to_frame()) == Cells.from_frame(mapped, path) == cells


@pytest.mark.parametrize("column", range(len(COLUMNS)))
def test_the_fingerprint_sees_every_column(two_assays, column):
    row, other = ["0.2", "both", 60, "a", 1, 2], ["0.4", "fish", 120, "b", 2, 1]
    changed = [*row[:column], other[column], *row[column + 1 :]]
    assert read(two_assays, [row]).fingerprint() != read(two_assays, [changed]).fingerprint()


def test_summary_pools_replicates(two_assays):
    rows = [("0.2", "both", 60, "a", 10, 1)] * 3 + [("0.2", "both", 60, "b", 30, 5), ("0.2", "fish", 0, "", 0, 7)]
    assert read(two_assays, rows).summary().fillna(-1).to_dict("list") == {
        "condition": ["0.2", "0.2"],
        "assay": ["both", "fish"],
        "time": [60, 0],
        "cells": [4, 1],
        "mean rna": [2, 7],
        "mean protein": [15, -1],
    }


def test_no_cells(study, tmp_path):
    write_table(Cells().to_frame(), tmp_path / "none.csv")
    cells = Cells.from_frame(study, tmp_path / "none.csv")
    assert (cells.total, len(cells.summary())) == (0, 0)
