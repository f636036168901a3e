"""Formulas as data: straight-line programs over time, counts and parameters, run by one kernel."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hpc.jit import inlined, kernel

ON_TIME, ON_STATE = 1, 2
_CHUNK = 128


class Op(IntEnum):
    CONSTANT = 0
    PARAMETER = 1
    TIME = 2
    COUNT = 3
    ADD = 4
    MULTIPLY = 5
    INVERT = 6
    POWER = 7
    LARGER = 8
    EXP = 9
    LOG = 10
    SIN = 11
    COS = 12
    STEP = 13
    LOOKUP = 14


class Tape(NamedTuple):
    """A program whose instruction i writes register i.

    `code` rows are (operation, first, second, dependence). The operands are earlier registers, or
    an index into the constants, parameters or species. The dependence is a mask of ON_TIME and ON_STATE.
    LOOKUP's second operand points into the constants, at a count n of straight pieces and then their n starts,
    n values there and n slopes. The first piece also holds before its start.
    `outputs` rows are (register, slot); the other slots, of `slots`, are zero.
    """

    code: np.ndarray
    constants: np.ndarray
    outputs: np.ndarray
    slots: int

    @property
    def varies_in_time(self) -> bool:
        return bool((self.code[:, 3] & ON_TIME).any())

    def distinct(self, parameters: np.ndarray) -> np.ndarray:
        """Return `parameters` (lane, parameter), or only its first lane if this tape cannot tell them apart."""
        if len(parameters) == 1:
            return parameters
        read = parameters[:, self.read_parameters]
        return parameters[:1] if (read == read[0]).all() else parameters

    @property
    def read_parameters(self) -> np.ndarray:
        return self.code[self.code[:, 0] == Op.PARAMETER, 1]

    def over_times(self, parameters: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Evaluate a tape that reads no counts; returns (time, slot, lane)."""
        return evaluate(*self, parameters, times, _NO_COUNTS, ON_TIME)

    def over_states(self, parameters: np.ndarray, counts: np.ndarray, time: float = 0.0) -> np.ndarray:
        """Evaluate at `counts` (state, species); returns (state, slot, lane)."""
        return evaluate(*self, parameters, np.array([time]), counts, ON_STATE)


_NO_COUNTS = np.zeros((1, 0), np.int32)


@inlined
def _compute(operation: int, registers: np.ndarray, to: int, first: int, second: int, points: int) -> None:
    x, y, out = registers[first], registers[second], registers[to]
    if operation == Op.ADD:
        for i in range(points):
            out[i] = x[i] + y[i]
    elif operation == Op.MULTIPLY:
        # Zero beats infinity and NaN. That gives x^n·ln x and its kin their limits at x = 0,
        # and lets step(t − 5) switch off a formula that is undefined before then.
        for i in range(points):
            out[i] = 0.0 if (x[i] == 0) | (y[i] == 0) else x[i] * y[i]
    elif operation == Op.INVERT:
        for i in range(points):
            out[i] = 1 / x[i]
    elif operation == Op.LARGER:
        for i in range(points):
            out[i] = x[i] if (x[i] >= y[i]) | (x[i] != x[i]) else y[i]
    elif operation == Op.STEP:
        for i in range(points):
            out[i] = 1.0 if x[i] >= 0 else 0.0
    else:
        for i in range(points):
            # Sorted states repeat their leading counts, so most of these calls can be spared.
            if i and x[i] == x[i - 1] and y[i] == y[i - 1]:
                out[i] = out[i - 1]
            elif operation == Op.POWER:
                out[i] = x[i] ** y[i]
            elif operation == Op.EXP:
                out[i] = math.exp(x[i])
            elif operation == Op.LOG:
                out[i] = math.log(x[i])
            elif operation == Op.SIN:
                out[i] = math.sin(x[i])
            else:
                out[i] = math.cos(x[i])


@inlined
def _look_up(constants: np.ndarray, table: int, time: float) -> float:
    pieces = int(constants[table])
    piece, after = table + 1, table + 1 + pieces
    while after - piece > 1:
        middle = (piece + after) // 2
        piece, after = (middle, after) if constants[middle] <= time else (piece, middle)
    return constants[piece + pieces] + constants[piece + 2 * pieces] * (time - constants[piece])


@kernel
def evaluate(
    code: np.ndarray,
    constants: np.ndarray,
    outputs: np.ndarray,
    slots: int,
    parameters: np.ndarray,
    times: np.ndarray,
    counts: np.ndarray,
    varying: int,
) -> np.ndarray:
    """Run a tape along `times` or along `counts`, as `varying` says; returns (point, slot, lane)."""
    total = len(times) if varying == ON_TIME else len(counts)
    result = np.zeros((total, slots, len(parameters)))
    chunk = max(min(total, _CHUNK), 1)
    registers = np.empty((len(code), chunk))
    for lane in range(len(parameters)):
        for start in range(0, total, chunk):
            points = min(chunk, total - start)
            for to in range(len(code)):
                operation, first, second = code[to, 0], code[to, 1], code[to, 2]
                varies = code[to, 3] & varying
                if start and not varies:
                    continue
                needed = points if varies else 1
                if operation == Op.CONSTANT:
                    registers[to, 0] = constants[first]
                elif operation == Op.PARAMETER:
                    registers[to, 0] = parameters[lane, first]
                elif operation == Op.TIME:
                    for i in range(needed):
                        registers[to, i] = times[start + i]
                elif operation == Op.COUNT:
                    for i in range(needed):
                        registers[to, i] = counts[start + i, first]
                elif operation == Op.LOOKUP:
                    for i in range(needed):
                        registers[to, i] = _look_up(constants, second, registers[first, i])
                else:
                    _compute(operation, registers, to, first, second, needed)
                for i in range(needed, points):
                    registers[to, i] = registers[to, 0]
            for output in range(len(outputs)):
                register, slot = outputs[output, 0], outputs[output, 1]
                for i in range(points):
                    result[start + i, slot, lane] = registers[register, i]
    return result
