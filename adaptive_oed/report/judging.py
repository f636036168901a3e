"""What the commands that judge designs have to say."""

import math

import pandas as pd
import xarray as xr

from adaptive_oed.report.summary import Summary, percent_bound


def score_summary(score: xr.Dataset) -> Summary:
    given, samples = score.sel(design="given"), score.sizes["sample"]
    answer = f"By the criterion ({_criterion(score)}) this schedule is {float(given['efficiency']):.1%} "
    answer += "as efficient as the optimal design of its size"
    if samples > 1:
        answer += f" (standard error {float(given['efficiency_error']):.2%}, on {samples} fresh prior samples)"
    needed = float(given["cells_to_match"])
    answer += (
        f". It needs {needed:,.0f} cells to match it." if math.isfinite(needed) else ". No number of cells matches it."
    )
    columns = {"efficiency": "efficiency", "efficiency_error": "standard error", "cells_to_match": "cells to match"}
    return Summary(
        answer,
        {
            "Efficiency": score[list(columns)].to_pandas().rename(columns=columns).reset_index(),
            "Standard deviations to expect": _wide(score["predicted_sd"].T),
        },
        score.attrs["notes"].splitlines(),
        {
            "Their standard errors": _wide(score["predicted_sd_error"].T),
            "Cells": _cells(score["cells"].sel(design=["given", "optimal"]), "design"),
        },
    )


def prior_sensitivity_summary(result: xr.Dataset) -> Summary:
    worst, own = result["worst_efficiency"].values, result["efficiency"][0]
    bound = percent_bound(result["efficiency_bound"])
    efficiencies = _wide(result["efficiency"]).assign(worst=worst).round(4)
    return Summary(
        f"By the criterion ({_criterion(result)}) the study's own design keeps {worst[0]:.1%} of the best "
        f"efficiency under its least favourable prior, {own.idxmin().item()!r}. The robust design keeps "
        f"{worst[-1]:.1%} under every prior, at least {bound:g}% of the most that any design can.",
        {"Efficiency of each design under each prior": efficiencies, "Cells": _cells(result["cells"], "design")},
        result.attrs["notes"].splitlines(),
        {"Priors": _wide(result["description"].T)},
    )


def verification_summary(result: xr.Dataset) -> Summary:
    (least, greatest), (low, high) = result["variance_ratio"].values, result["chance_range"].values
    verdict = "agrees with" if low <= least and greatest <= high else "differs from"
    sds = {"predicted sd": result["sd"][0], "sd of fits": result["sd"][1], "bias": result["bias"]}
    axes = {
        "axis": range(1, result.sizes["axis"] + 1),
        "predicted variance": result["eigenvalue"][0],
        "variance of fits": result["eigenvalue"][1],
        "angle (degrees)": result["angle"].round(1),
    }
    return Summary(
        f"The spread of {result.sizes['data_set']:,} maximum-likelihood fits {verdict} the inverse "
        f"information. Over all directions their variance is {least:.3g} to {greatest:.3g} times the "
        f"prediction; chance alone allows {low:.3g} to {high:.3g}.",
        {
            "Parameters": pd.DataFrame({name: result[name] for name in ("parameter", "scale")} | sds),
            "Principal axes, paired by rank": pd.DataFrame(axes),
        },
        result.attrs["notes"].splitlines(),
    )


def sweep_summary(sweep: xr.Dataset) -> Summary:
    name, figures = sweep.attrs["swept"], sweep["criterion_value"]
    table = sweep["predicted_sd"].to_pandas().add_prefix("sd of ")
    table.insert(0, figures.attrs["long_name"], figures.values)
    return Summary(
        f"By the criterion ({_criterion(sweep)}) the best value is {name} = {float(sweep['best_value']):g}.",
        {"Precision": table.rename_axis(index=name, columns=None).reset_index()},
        sweep.attrs["notes"].splitlines(),
        {"Cells": _cells(sweep["cells"], "value")},
    )


def comparison_summary(result: xr.Dataset) -> Summary:
    efficiency = result["efficiency"].to_series()
    columns = {"efficiency": "efficiency", "design_efficiency": "its design, with distributions"}
    return Summary(
        f"At the nominal values and by the criterion {result.attrs['criterion']}, the best design that "
        f"records means is {efficiency['mean']:.1%} as efficient as the best that records distributions, "
        f"and with variances {efficiency['mean-variance']:.1%}. Linear-noise figures are only claims.",
        {
            "Efficiency": result[list(columns)].to_pandas().rename(columns=columns).reset_index(),
            "Standard deviations to expect": _wide(result["predicted_sd"].T),
        },
        result.attrs["notes"].splitlines(),
        {"Cells": _cells(result["cells"], "approach")},
    )


def _criterion(result: xr.Dataset) -> str:
    return f"{result.attrs['criterion']}, {result.attrs['over_prior']}"


def _wide(matrix: xr.DataArray) -> pd.DataFrame:
    return matrix.to_pandas().rename_axis(columns=None).reset_index(allow_duplicates=True)


def _cells(cells: xr.DataArray, across: str) -> pd.DataFrame:
    """One row for each sample that any design takes, and one column for each design."""
    table = cells.astype(int).to_series().unstack(across)[cells[across].values].rename_axis(columns=None)
    return table[table.any(axis=1)].reset_index(allow_duplicates=True)
