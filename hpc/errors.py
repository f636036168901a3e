"""The ways in which a solve can fail."""


class SolveError(Exception):
    """The network cannot be solved with these parameters. The message names the cause and the place."""


class LawError(SolveError):
    """A law is negative or not finite at a reachable state."""


class TooLargeError(SolveError):
    """The state space passed its limit, or the memory at hand."""


class AccuracyError(SolveError):
    """The error could not be brought under the tolerance."""


class LaunchError(Exception):
    """The job was started in a way that cannot work: a missing library, or the wrong number of ranks."""
