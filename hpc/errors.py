"""The ways in which a solve can fail."""


class SolveError(Exception):
    """The network cannot be solved with these parameters. The message names the cause and the place."""


class LawError(SolveError):
    """A law is negative or not finite at a reachable state."""


class TooLargeError(SolveError):
    """The state space passed a limit."""


class MemoryLimitError(TooLargeError):
    """The state space passed the memory of its group of ranks; a larger group may hold it."""


class AccuracyError(SolveError):
    """The error could not be brought under the tolerance."""


class LaunchError(Exception):
    """The job was started in a way that cannot work: a missing library, or the wrong number of ranks."""
