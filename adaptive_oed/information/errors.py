"""Estimates the relative error of Fisher matrices from what a solve leaves behind.

These are estimates, not bounds; `scripts/check_errors.py` tests them against tight solves.
"""

from typing import NamedTuple

import numpy as np

from hpc.accuracy import ROUNDING

# A matrix under this share of its sample's largest is judged against that share.
NEGLIGIBLE = 1e-6
# Under this share of what seeing every species would tell, an assay sees nothing but rounding.
INVISIBLE = 1e-9
# Steps are controlled on all species. An assay that sees a part r of their information feels their
# errors up to 1/r times as much, though not noticeably while r is above a fifth.
MOST_FELT = 1e5


class Evidence(NamedTuple):
    """Arrays (lane, assay or 1, time, ...).

    Attributes:
        scores: The squared score of the rare outcomes, and of the informative ones, (..., 2).
        noisy: The trace of the information in outcomes whose probability may be noise.
        lost, earlier: What has left the state space, and what had by half the time, (..., column).
        step_error, trace: As in `Snapshot`.
    """

    scores: np.ndarray
    noisy: np.ndarray
    lost: np.ndarray
    earlier: np.ndarray
    step_error: np.ndarray
    trace: np.ndarray


def lost_earlier(lost: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`Evidence.earlier` of one solve."""
    halfway = np.searchsorted(times, times / 2, "right")
    return np.concatenate([np.zeros_like(lost[:, :, :1]), lost], axis=2)[:, :, halfway]


def estimate_errors(fim: np.ndarray, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The errors (lane, assay, time) from lost probability and cut-off series, and from time stepping.

    Mass m with the score v, landing where the score is u, changes F by m·(2uv − u²), and by m·v² where it
    lands alone. v comes from the sensitivities that were lost with it. Mass lost in the second half of
    the time is taken to lie among the rare outcomes. Older mass is taken to lie among the informative
    ones, and its information to have faded as fast as the rest.
    """
    scores, noisy, lost, earlier, step_error, trace = evidence
    sizes = np.linalg.norm(fim, axis=(-2, -1))
    least = np.maximum(NEGLIGIBLE * sizes.max(axis=(1, 2)), INVISIBLE * trace.max(axis=(1, 2)))[:, None, None]
    judged = np.maximum(sizes, least)
    peaks = np.maximum.accumulate(judged, axis=2)

    parts = np.stack([lost - earlier, earlier], axis=-2)
    carried = np.square(parts[..., 1:]).sum(axis=-1) / (np.abs(parts[..., 0]) + ROUNDING)
    held = scores * np.maximum(np.abs(parts[..., 0]) - 10 * ROUNDING, 0)
    landed = held + 2 * np.sqrt(held * carried)
    landed = landed[..., 0] / judged + landed[..., 1] / peaks
    alone = np.where(sizes > least, carried.sum(axis=-1) / peaks, 0)

    seen = np.maximum(np.einsum("...ii", fim), least) / trace
    return np.maximum(landed, alone) + noisy / judged, step_error * np.clip(1 / seen - 4, 1, MOST_FELT)
