"""`torch-tpu warm` fills the disk cache with every bucket of a script's requests."""

import argparse
import os
import shlex
from dataclasses import asdict, dataclass
from typing import Any

from torch_tpu import _C
from torch_tpu.commands import cache
from torch_tpu.tools import _text, script
from torch_tpu.tools.warm import buckets, limits, requests
from torch_tpu.tools.warm.recording import Recorder

_LARGEST_LIMIT = 2**24
_SHOWN_FAILURES = 3


@dataclass
class Report:
    folder: str
    warmed: list[buckets.Warmed]
    entries: list[cache.Entry]

    def as_dict(self) -> dict[str, Any]:
        size = sum(entry.bytes for entry in self.entries)
        return {"folder": self.folder, "bytes": size, "requests": [asdict(each) for each in self.warmed]}

    def __str__(self) -> str:
        lines = [] if self.warmed else ["This process called no model, except through continuous batching."]
        for each in self.warmed:
            failed = sum(map(len, each.failures.values()))
            lines.append(f"{each.name}: {each.cases - failed:,} of {_text.counted(each.cases, 'size')} ran")
            for reason, cases in list(each.failures.items())[:_SHOWN_FAILURES]:
                where = f" at {_text.counted(len(cases), 'size')}, first at {cases[0]}" if cases else ""
                lines.append(f"  Not warmed{where}: {reason}")
        lines.append(f"{self.folder}: {cache.totals(self.entries)}. To serve from it, or from a copy, set")
        lines.append(f"  TORCH_TPU_CACHE_MODE=read-only TORCH_TPU_CACHE_DIR={shlex.quote(self.folder)}")
        return "\n".join(lines)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", type=int, metavar="N", help="the most sequences in a call, or live in a server")
    parser.add_argument("--length", type=int, metavar="N", help="the longest sequence, with its answer")
    script.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    wanted = limits.Limits(arguments.batch, arguments.length)
    if not all(limit is None or 1 <= limit <= _LARGEST_LIMIT for limit in wanted):
        raise argparse.ArgumentTypeError(f"--batch and --length must be from 1 to {_LARGEST_LIMIT:,}")
    if not any(wanted):
        raise argparse.ArgumentTypeError("warm needs --batch, --length or both")
    folder = os.fsdecode(_C.cache_dir())
    if not folder:
        raise argparse.ArgumentTypeError("the disk cache is off. TORCH_TPU_CACHE_DIR names its folder")
    limits.publish(wanted)

    def conclude(recorder: Recorder, outcome: script.Outcome) -> tuple[Report, int]:
        # A server has no end but Ctrl-C.
        if outcome.status == script.INTERRUPTED:
            outcome.status, outcome.error = 0, None
        found = [] if outcome.status else requests.last_of_each_kind(recorder.steps)
        warmed = [buckets.warm(request, wanted) for request in found]
        report = Report(folder, warmed, cache.entries_of(folder))
        return report, outcome.status or int(not report.entries or any(each.failures for each in warmed))

    return script.run(arguments, Recorder().installed(), conclude)
