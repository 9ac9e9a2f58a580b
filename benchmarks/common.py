"""What the commands share."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


class WorkerError(Exception):
    """A worker did not start, or failed."""


def run_worker(python: str, module: str, *arguments: object, **settings: str) -> Any:
    """Runs a module of this folder in a new process, and returns the JSON on its last line."""
    command = [
        os.path.abspath(python) if os.sep in python else python,
        "-m",
        f"benchmarks.{module}",
        *map(str, arguments),
    ]
    environment = {**os.environ, "TPU_SKIP_MDS_QUERY": "1", **settings}
    if python != sys.executable:
        # It could lead a peer to our package, which has the same name as Google's.
        environment.pop("PYTHONPATH", None)
    try:
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        raise WorkerError(f"cannot run {python}: {error.strerror}") from error
    if done.returncode != 0:
        raise WorkerError(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
