"""What several test files share."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch

from torch_tpu import _C, _plugins

ROOT = Path(__file__).parent.parent


def run_python(*arguments, check=True, **environment):
    """Runs Python in a new process. A variable set to None is removed."""
    merged = {**os.environ, **environment}
    env = {name: str(value) for name, value in merged.items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=600, check=False)
    assert not check or done.returncode == 0, done.stderr
    return done


def run_script(code, check=True, **environment):
    return run_python("-c", "import json, torch\n" + textwrap.dedent(code), check=check, **environment)


def script_result(code, **environment):
    """What the script leaves in its variable `result`."""
    done = run_script(textwrap.dedent(code) + "\nprint(json.dumps(result))", **environment)
    return json.loads(done.stdout.splitlines()[-1])


def count(name):
    """A counter of torch.tpu.stats(), since the test began or last reset them."""
    return torch.tpu.stats()[name]


@contextlib.contextmanager
def bucketing(setting):
    """Programs launched inside run as under that value of TORCH_TPU_BUCKETING."""
    previous = _C.exchange_bucketing(["1", "0", "always"].index(setting))
    try:
        yield
    finally:
        _C.exchange_bucketing(previous)


def assert_matches_cpu(program, **tolerances):
    """Runs `program(device)` on both devices from one seed."""
    results = []
    for device in ("tpu", "cpu"):
        torch.manual_seed(0)
        results.append(program(device))
    torch.testing.assert_close(*results, check_device=False, **tolerances)


def build_native(output, *arguments):
    """Compiles C++ against the project's sources and the PJRT header."""
    header_folder = Path(_plugins.cpu_plugin()).with_name("include")
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-Icsrc", f"-I{header_folder}", "-o", output, *arguments]
    subprocess.run([*map(str, command), "-ldl"], cwd=ROOT, check=True)
    return output
