"""Redraw the figures of the two papers, and print our numbers beside the published ones.

See docs/papers.md. Runs under mpiexec too.
"""

import argparse
import os
import sys
from pathlib import Path

import observation_times
import sensor
import yeast
from common import Bench, MissingFile

from adaptive_oed.errors import InputError
from adaptive_oed.running import run
from hpc.ranks import Pool

PARTS = {
    "fig1": yeast.response,
    "fig2": yeast.verification,
    "fig3": yeast.allocation,
    "fig4": yeast.transfer,
    "fig6": sensor.simulated,
    "fig7": sensor.measured,
    "fig8": sensor.degradation,
    "crystallization": observation_times.crystallization,
    "switch": observation_times.exclusive_switch,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="for the figures")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("ADAPTIVE_OED_SHARED"),
        metavar="DIR",
        help="holds the authors' data/ and reference/; default: $ADAPTIVE_OED_SHARED",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    arguments = parser.parse_args()

    def work(pool: Pool) -> int:
        arguments.output.mkdir(parents=True, exist_ok=True)
        bench, status = Bench(pool, arguments.output, arguments.data), 0
        for name in arguments.only:
            print(f"\n== {name}: {PARTS[name].__doc__}", flush=True)
            try:
                PARTS[name](bench).savefig(arguments.output / f"{name}.png", dpi=130)
            except (MissingFile, InputError) as error:
                print(f"{name} is not drawn: {error}", file=sys.stderr)
                status = 2
        return status

    return run(None, work)


if __name__ == "__main__":
    sys.exit(main())
