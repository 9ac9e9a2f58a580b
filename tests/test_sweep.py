"""A seeded part of the OpInfo sweep that touches every operator. `python -m tests.sweep` runs all of it."""

import subprocess
import sys
from pathlib import Path


def test_every_operator_agrees_with_the_cpu():
    # In another process, because importing PyTorch's test databases changes its global settings.
    command = [sys.executable, "-m", "tests.sweep", "--quick", "--samples", "2"]
    sweep = subprocess.run(
        command,
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    assert sweep.returncode == 0, sweep.stdout + sweep.stderr[-2000:]
