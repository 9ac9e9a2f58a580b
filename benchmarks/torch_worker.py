"""Runs in a PyTorch backend's own environment: `BACKEND WORKLOAD STEPS`. Prints one line of JSON."""

import importlib
import json
import os
import runpy
import sys
import time
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

# By its path, since Google's package has the same name as ours.
WORKLOADS = runpy.run_path(str(Path(__file__).parent.parent / "src/torch_tpu/workloads.py"))["BUILT_IN"]


def open_device(backend: str) -> torch.device:
    if backend == "xla":
        import torch_xla

        register_optimizer_step_post_hook(lambda *_: torch_xla.sync())
        return torch.device(torch_xla.device())
    if backend == "google":
        importlib.import_module("torch_tpu._loader")._init_device("tpu")
        # Its attention kernels need a TPU, so only the composite one is left on.
        torch._C._set_sdp_use_flash(False)
        torch._C._set_sdp_use_mem_efficient(False)
        torch._C._set_sdp_use_overrideable(False)
    return torch.device("cpu" if backend == "cpu" else "tpu")


def main(backend: str, workload: str, steps: str) -> None:
    device = open_device(backend)
    torch.manual_seed(0)
    step = WORKLOADS[workload](device, torch.compile if backend == "compiled" else lambda function: function)
    seconds = []
    for _ in range(int(steps)):
        start = time.perf_counter()
        result = step()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": seconds, "result": result}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
    # The peers' own shutdown is no part of the comparison.
    os._exit(0)
