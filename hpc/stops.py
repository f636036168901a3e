"""Finds the times at which a solve must stop: outputs, resets, and the kinks, jumps and peaks of the laws."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from hpc.network import Network
from hpc.tape import Tape

SCAN_POINTS = 4096
# As a share of the horizon: how close two stops are the same, and how far inside an interval laws are read.
SAME_TIME = 1e-13
_SUBDIVISIONS = 32
_MOST_PASSES = 4
# Runs of kinks between these lengths are tried against a cubic.
_SHORTEST_RUN, _LONGEST_RUN = 8, 512
_OUTPUT, _KINK, _RESET = -1, -2, -3


@dataclass
class Stop:
    """`outputs` indexes the requested times; `impulses` and `resets` hold pairs of their number and a lane."""

    time: float
    outputs: list[int] = field(default_factory=list)
    impulses: list[tuple[int, int]] = field(default_factory=list)
    resets: list[tuple[int, int]] = field(default_factory=list)
    smooth: bool = True


def find_stops(
    network: Network, parameters: np.ndarray, times: np.ndarray, horizon: float, *, roughness: float = 0.0
) -> list[Stop]:
    """Return the stops of all lanes in order, up to the last of the sorted `times`.

    The kinks of a table are passed over where they change no weight by more than the share `roughness`.
    """
    events = [(float(time), _OUTPUT, index) for index, time in enumerate(times)]
    if len(network.kinks):
        kinks = _within(network.kinks, times[-1])
        if roughness and not network.factors.varies_in_time:
            kinks = _rough_kinks(network.weights, parameters, kinks, SAME_TIME * horizon, roughness)
        events += [(time, _KINK, 0) for time in kinks.tolist()]
    if network.resets:
        due, last = network.reset_times.over_times(parameters, np.zeros(1)).ravel(), times[-1] + SAME_TIME * horizon
        events += [(time, _RESET, index) for index, time in enumerate(due.tolist()) if 0 <= time <= last]
    if network.switches.slots:
        # Unread parameters are blanked, so that parameter sets with the same switches share one scan.
        read = np.zeros_like(parameters)
        columns = network.switches.read_parameters
        read[:, columns] = parameters[:, columns]
        for lane, values in enumerate(read):
            roots = _roots(network, values.tobytes(), horizon)
            events += [(time, switch, lane) for time, switch in roots if time < times[-1]]

    stops: list[Stop] = []
    for time, switch, index in sorted(events):
        if not stops or time - stops[-1].time > 4 * SAME_TIME * horizon:
            stops.append(Stop(time if time > 4 * SAME_TIME * horizon else 0.0))
        stops[-1].smooth &= switch == _OUTPUT
        if switch == _OUTPUT:
            stops[-1].outputs.append(index)
        elif switch == _RESET:
            stops[-1].resets.append(divmod(index, len(parameters)))
        elif switch != _KINK:
            moving = enumerate(network.impulses[:, 0])
            stops[-1].impulses += [(impulse, index) for impulse, own in moving if own == switch]
    return stops


def _within(times: np.ndarray, end: float) -> np.ndarray:
    return times[(times > 0) & (times < end)]


def _rough_kinks(
    weights: Tape, parameters: np.ndarray, kinks: np.ndarray, inset: float, roughness: float
) -> np.ndarray:
    """Those of `kinks` between which a cubic follows every weight, so that a finely sampled curve costs few steps."""
    kept, parameters = np.ones(len(kinks), bool), weights.distinct(parameters)
    for first in range(0, len(kinks) - _SHORTEST_RUN, _LONGEST_RUN):
        run = kinks[first : first + _LONGEST_RUN + 1]
        # The two ends and the middle of each piece.
        times = np.linspace(run[:-1] + inset, run[1:] - inset, 3, axis=1).ravel()
        values = weights.over_times(parameters, times).reshape(len(times), -1)
        values = values[:, (values != values[0]).any(axis=0)]
        pending = [(0, len(run) - 1)] if np.isfinite(values).all() else []
        while pending:
            low, high = pending.pop()
            own, shares = values[3 * low : 3 * high], (times[3 * low : 3 * high] - run[low]) / (run[high] - run[low])
            basis = np.linalg.qr(np.vander(shares, 4))[0]
            if (np.abs(own - basis @ (basis.T @ own)) <= roughness * np.abs(own)).all():
                kept[first + low + 1 : first + high] = False
            elif high - low >= 2 * _SHORTEST_RUN:
                pending += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return kinks[kept]


@lru_cache(maxsize=256)
def _roots(network: Network, parameter_bytes: bytes, horizon: float) -> list[tuple[float, int]]:
    """The (time, switch) at which a switch changes sign, from just before 0 to `horizon`."""
    parameters = np.frombuffer(parameter_bytes).copy()[None]
    grid = np.linspace(0, horizon, SCAN_POINTS)
    if len(network.kinks):
        grid = np.union1d(grid, _within(network.kinks, horizon))
    grid[0] = -SAME_TIME * horizon
    roots: list[tuple[float, int]] = []
    # A short pulse such as max(0, 1 − |t − 5|/w) shows only once the grid holds the kink at its centre.
    for _ in range(_MOST_PASSES):
        signs = network.switches.over_times(parameters, grid)[:, :, 0] >= 0
        cells, switches = np.nonzero(signs[1:] != signs[:-1])
        if len(cells) == len(roots):
            break
        before, after = _narrow(network.switches, parameters, grid[cells], grid[cells + 1], switches, horizon)
        roots = list(zip(np.maximum(after, 0).tolist(), switches.tolist(), strict=True))
        grid = np.unique(np.concatenate([grid, before, after]))
    return roots


def _narrow(
    tape: Tape, parameters: np.ndarray, low: np.ndarray, high: np.ndarray, switches: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink brackets of sign changes until they are far narrower than SAME_TIME."""
    rows = np.arange(len(low))
    while (high - low).max() > 0.02 * SAME_TIME * horizon:
        points = np.linspace(low, high, _SUBDIVISIONS, axis=1)
        values = tape.over_times(parameters, points.ravel()).reshape(*points.shape, -1)
        signs = values[rows, :, switches] >= 0
        first = (signs != signs[:, :1]).argmax(axis=1)
        low, high = points[rows, first - 1], points[rows, first]
    return low, high
