"""The ranks that share one solve. Serial work is the one-rank case."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Group:
    """Collective operations on an mpi4py communicator, or on one rank when `comm` is None.

    `tick` is called often during a solve, so that a busy rank can still hand out work.
    `memory` is the number of bytes that each rank may use.
    """

    def __init__(self, comm: Any = None, *, tick: Callable[[], None] = lambda: None, memory: float = np.inf) -> None:
        self.comm, self.tick, self.memory = comm, tick, memory
        self.size: int = comm.size if comm else 1
        self.rank: int = comm.rank if comm else 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value] if self.size == 1 else self.comm.allgather(value)

    # Reduced in rank order by every rank, so that all agree to the last bit and take the same branches.
    def sum(self, value: Any) -> Any:
        return value if self.size == 1 else np.sum(self.gather(value), axis=0)

    def max(self, value: Any) -> Any:
        return value if self.size == 1 else np.max(self.gather(value), axis=0)

    def exchange(self, parcels: list[T]) -> list[T]:
        """Send parcel i to rank i; returns those received, in rank order."""
        if self.size == 1:
            return parcels
        # A rank's own parcel is often the largest, and pickling would copy it twice.
        received = self.comm.alltoall([None if rank == self.rank else own for rank, own in enumerate(parcels)])
        received[self.rank] = parcels[self.rank]
        return received

    def dividers(self, keys: np.ndarray) -> np.ndarray:
        """Keys that cut all ranks' sorted `keys` into ranges of about equal size, one for each rank."""
        if self.size == 1:
            return keys[:0]
        stride = max(1, int(self.sum(len(keys))) // (256 * self.size))
        sample = np.sort(np.concatenate(self.gather(keys[::stride])))
        return sample[len(sample) * np.arange(1, self.size) // self.size]

    def route(self, dividers: np.ndarray, keys: np.ndarray, *rows: np.ndarray) -> list[np.ndarray]:
        """Send sorted `keys`, and their `rows`, to the ranks that own them. They arrive in rank order."""
        if self.size == 1:
            return [keys, *rows]
        cuts = np.searchsorted(keys, dividers)
        return [np.concatenate(self.exchange(np.split(array, cuts))) for array in (keys, *rows)]
