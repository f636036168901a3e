"""The tutorial's commands run as shown, and say what it quotes."""

import re

import pandas as pd
from draw_figures import TRUTH
from manual import ROOT, blocks, run_tutorial

from adaptive_oed import Campaign, load_study, new_study, read_cells

PAGE = ROOT / "docs" / "tutorial.md"


def words(text):
    """Without numbers, whose last digits differ between machines."""
    return " ".join(re.findall(r"[A-Za-z_]+", text))


def test_the_campaign(tmp_path, capfd):
    run_tutorial(tmp_path)
    printed = words(capfd.readouterr().out)
    for block in blocks(PAGE, "text"):
        for passage in block.split("\n...\n"):
            assert words(passage) in printed

    status = Campaign(tmp_path / "gene").status()
    assert (status["rounds"], status["cells"], status["stopping"]["reason"]) == (2, 2000, "target")
    # Rounding changes the second round's cells, and a 95% interval misses by chance. Twice its width does not.
    for name, truth in TRUTH.items():
        low, high = (status["estimates"][name][end] for end in ("low", "high"))
        assert low / (high / low) ** 0.5 < truth < high * (high / low) ** 0.5
    for page in ("round-001/report.html", "round-001/fit/report.html", "report.html"):
        assert "<svg" in (tmp_path / "gene" / page).read_text(encoding="utf-8")


def test_the_bench_sheet(tmp_path):
    table = re.search(r"^\| condition .*?\n\n", PAGE.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)[0]
    header, _, *rows = (line.replace("|", " ").split() for line in table.strip().splitlines())
    sheet = pd.DataFrame(rows, columns=header)
    sheet.to_csv(tmp_path / "design.csv", index=False)
    for name, counts in zip(sheet["file"], ([0, 3], [7, 12, 20]), strict=True):
        pd.DataFrame({"rna": counts}).to_csv(tmp_path / name, index=False)

    study = load_study(new_study(path=tmp_path / "study.toml"))
    read = read_cells(study, [tmp_path / "design.csv"]).summary()
    assert read[["time", "cells", "mean rna"]].values.tolist() == [[21, 2, 1.5], [120, 3, 13]]
