import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from . import __doc__ as description
from . import report
from .cases import EXTRA_MODES, MODES, Selection
from .runner import outcomes_of


def parse_arguments():
    parser = argparse.ArgumentParser(
        "python -m tests.sweep", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--ops", default="", metavar="REGEX", help="the operators whose OpInfo name contains a match")
    add("--modes", nargs="+", default=MODES, choices=MODES + EXTRA_MODES, metavar="MODE", help="%(choices)s")
    add("--samples", type=int, metavar="N", help="at most this many samples of a case, drawn by the seed")
    add("--quick", action="store_true", help="the first mode, and one sample of another drawn by the seed")
    add("--seed", type=int, default=0)
    add("--targets", nargs="+", default=(), metavar="TOPOLOGY", help="have libtpu compile every program for these")
    add("--allow-fallback", action="store_true", help="let operators run on the CPU")
    add("--jobs", type=int, default=1, help="worker processes")
    add("--verbose", action="store_true", help="print every case with its time, and whole messages")
    add("--write", type=Path, metavar="PAGE", help="write the page that documents the results")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    selection = Selection(
        operators=arguments.ops,
        modes=tuple(arguments.modes),
        samples=arguments.samples,
        quick=arguments.quick,
        seed=arguments.seed,
        targets=tuple(arguments.targets),
        allow_fallback=arguments.allow_fallback,
        parts=arguments.jobs,
    )
    outcomes = []

    def run_part(part):
        for outcome in outcomes_of(replace(selection, part=part)):
            outcomes.append(outcome)
            case = f"{outcome.operator} [{outcome.mode}]"
            if arguments.verbose:
                status = "FAIL" if outcome.unexpected else "known" if outcome.failure else "ok"
                print(f"{status} {case} {outcome.seconds:.2f} s {outcome.failure}", flush=True)
            elif outcome.unexpected:
                print(f"FAIL {case} {outcome.failure}"[:260], flush=True)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(run_part, range(arguments.jobs)))
    for mode, passed, total, rate in report.rates(outcomes):
        print(f"{mode:>20} {passed:4} of {total:4} {rate:>7}")
    if arguments.write:
        outcomes.sort(key=lambda outcome: outcome.operator)
        arguments.write.write_text(report.page(outcomes, selection, sys.argv[1:]))
    return int(not outcomes or any(outcome.unexpected for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
