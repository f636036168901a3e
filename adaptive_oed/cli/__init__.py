"""The `adaptive-oed` command. Nothing heavy is imported until the arguments are read."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout

from adaptive_oed.cli.arguments import build_parser
from adaptive_oed.errors import InputError
from hpc.launch import has_mpi, launched

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Under MPI only rank 0 speaks."""
    # Ranks fill the cores, and the matrices are too small for threads. BLAS reads this as it loads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if (rank := launched()[0]) == 0:
        return _run(argv)
    if not has_mpi():
        return 0
    with ExitStack() as stack:
        silence = stack.enter_context(open(os.devnull, "w"))
        stack.enter_context(redirect_stdout(silence))
        stack.enter_context(redirect_stderr(silence))
        try:
            _run(argv)
        except (Exception, SystemExit):
            pass
    # A launcher kills the job at the first failing rank, which could cut off rank 0's message.
    return 0


def _run(argv: Sequence[str] | None) -> int:
    arguments = build_parser().parse_args(argv)
    if (launched()[1] or 1) > 1 and not has_mpi():
        print("adaptive-oed: mpi4py is not installed, so rank 0 works alone", file=sys.stderr)
    from adaptive_oed.cli import commands

    try:
        print(getattr(commands, arguments.run)(arguments))
    except InputError as error:
        print(f"adaptive-oed: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"adaptive-oed: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("adaptive-oed: interrupted", file=sys.stderr)
        return 130
    return 0
